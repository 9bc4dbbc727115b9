"""The stored model, and how it turns encoded rows into probabilities."""
