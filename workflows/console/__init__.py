"""What the operator's console does, without its windows. Scripts can use all of it."""
