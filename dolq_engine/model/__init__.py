"""The model, apart from any data: what it is made of, and how it is read and written."""
