"""One module for each family of calibrations. `workflows.calibrating` runs and saves them."""
