"""Gaussian algebra beyond one distribution: linear models, quadratic forms, Jacobians."""
