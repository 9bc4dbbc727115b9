"""The HTTP service. It only reads the registry."""
