"""Instruments that hang on an NI-DAQmx board."""
