"""Liver fibrosis from two-photon fluorescence (TPEF) and second-harmonic (SHG) images."""
