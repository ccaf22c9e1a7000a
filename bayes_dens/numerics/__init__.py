"""Positive-definite matrices, special functions and compiled kernels."""
