"""One short file for each family of models: its closed form beside its PyMC twin."""
