"""Turning request bodies into rows, and results into replies."""
