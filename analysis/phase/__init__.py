"""Quantitative phase from through-focus images, and the light scattering that it implies."""
