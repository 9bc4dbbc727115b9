"""The decision log: what was sent, answered and decided."""
