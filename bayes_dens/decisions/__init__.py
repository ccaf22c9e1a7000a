"""Choosing between uncertain quantities, without sampling."""
