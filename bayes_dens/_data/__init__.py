"""Users' data and labels in, plain NumPy arrays out, and back."""
