"""From a caller's rows and options to results."""
