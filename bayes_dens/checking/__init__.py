"""Checking a claimed posterior against a PyMC model. Nothing here knows any particular model."""
