"""Pictures of conjugate fits."""
