"""Texture measures that several methods share."""
