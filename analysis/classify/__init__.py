"""A label for each tile, from a trained classifier."""
