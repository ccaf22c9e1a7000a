"""The types of the numbers that formulas work on."""

import numpy as np

#: Numbers that broadcast. A NumPy scalar counts, since it has an array's attributes and methods.
type Array = np.ndarray
#: An array or a Python number.
type Numbers = np.ndarray | float
type Shape = tuple[int, ...]
