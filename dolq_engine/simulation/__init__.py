"""Carrying a model forward in time, through its inputs, doses and delays."""
