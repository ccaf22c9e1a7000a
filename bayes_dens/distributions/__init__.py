"""Distributions: the priors and posteriors of the top level, and those that arise as predictives."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
