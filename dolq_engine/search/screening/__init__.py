"""Which of the pool's terms are worth a fit: linear algebra that needs no integration."""
