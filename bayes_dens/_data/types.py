"""The types of what users pass and get. Each is open, since any library's container may come."""

from typing import Any

#: Values in any container: a number, list, array, column, table or DataArray.
type Data = Any
#: A result as users get it: a float, an array or, where there are labels, a DataArray.
type Values = Any
