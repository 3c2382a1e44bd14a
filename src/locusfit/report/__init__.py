"""Figures and pages, drawn from results, which call the functions named in `__init__.pyi`."""

import lazy_loader

# Each loads on first use, so a result can import this package without loading matplotlib.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
