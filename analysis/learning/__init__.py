"""Networks, model cards, training, and applying a trained classifier."""
