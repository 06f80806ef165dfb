"""Laser scanning: mirror waveforms, and turning detector samples into pixels."""
