"""The models in memory, and the watcher that keeps them in step with the registry."""
