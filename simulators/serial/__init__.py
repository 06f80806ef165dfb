"""Serial instruments, byte for byte."""
