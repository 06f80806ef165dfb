"""ITM²C and MITM³: candidates, their features, and a classifier (Irshad, 2013 and 2014)."""
