"""Lifetimes whose Weibull shape is unknown too: conjugate given the shape, which is integrated."""
