"""Models in SBML, read into statements of the model language."""
