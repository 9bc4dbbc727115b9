"""Limits that several layers must agree on."""

MAX_CATEGORIES = 65_534  # a step of a compiled forest has 16 bits, and one value means "stop"
MAX_TEXT_LENGTH = 100_000  # characters in a cell
