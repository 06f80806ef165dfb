"""A simulated microscope that speaks its instruments' own protocols."""
