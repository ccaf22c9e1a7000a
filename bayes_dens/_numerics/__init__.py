"""Special functions, root finding, positive-definite matrices and compiled kernels."""
