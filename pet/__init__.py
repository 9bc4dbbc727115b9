"""Probability estimation trees: learning and scoring. See docs/python.md."""

import lazy_loader

__version__ = "0.3.0"

# The names in __init__.pyi are imported on first use: `pet --help` needs no Numba, and serving
# needs no scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
