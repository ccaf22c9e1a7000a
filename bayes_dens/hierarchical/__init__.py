"""Hierarchical models: groups whose unknowns come from one population."""
