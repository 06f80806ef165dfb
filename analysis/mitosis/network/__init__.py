"""The fully convolutional detector: trained in torch, and run in NumPy."""
