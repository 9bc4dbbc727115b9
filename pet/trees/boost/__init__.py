"""The grower that works on gradients and binned columns."""
