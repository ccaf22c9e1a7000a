"""Drawing only. The ``.plot()`` methods elsewhere hand off to these modules."""
