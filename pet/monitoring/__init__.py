"""Telling whether a live model still deserves its trust."""
