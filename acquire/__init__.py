"""Acquisition: rigs, plans, light safety, scanning, the tile store, mosaics and image files."""
