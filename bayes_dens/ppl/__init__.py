"""The one place that builds priors for PyMC, and compiles, caches and runs PyMC models."""
