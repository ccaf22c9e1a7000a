"""Sphinx settings. Build with ``sphinx-build -W docs docs/_build``; it needs no network."""

import sys
from pathlib import Path

import bayes_dens

sys.path.insert(0, str(Path(__file__).parent / "_ext"))

project = "bayes_dens"
release = bayes_dens.__version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "generate"]
exclude_patterns = ["_build", "jupyter_execute"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "off"

default_role = "py:obj"
add_module_names = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = "bayes_dens"
html_show_copyright = False
html_static_path = ["_static"]
html_css_files = ["notebooks.css"]
