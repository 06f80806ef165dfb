"""Tile statistics that need no model."""
