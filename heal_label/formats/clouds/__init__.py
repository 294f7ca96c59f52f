"""Point-cloud files, one module for each family."""
