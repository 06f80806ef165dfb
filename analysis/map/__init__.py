"""Probability maps from a sliding classifier, the lesions in them, and a verdict."""
