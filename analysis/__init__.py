"""One subpackage for each method: arrays in, results out."""
