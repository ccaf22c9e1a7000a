"""Choosing between uncertain quantities."""
