"""Histograms, kernels and nearest neighbours, and one way to compare all density estimates."""
