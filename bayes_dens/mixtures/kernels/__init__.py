"""The compiled loops of a Gaussian mixture. `layout` describes the arrays that they share."""
