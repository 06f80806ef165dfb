"""One panel for each step of the operator's path."""
