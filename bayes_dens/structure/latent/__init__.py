"""Latent Gaussian models: Gaussian effects, and rows that each see one linear predictor."""
