"""The one score: minus the log of a model's prior, less the log of its evidence."""
