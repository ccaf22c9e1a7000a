"""The engine of hierarchical models: populations of groups, and their posteriors."""
