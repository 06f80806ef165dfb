"""One module for each instrument. No driver knows whether it talks to a simulator."""
