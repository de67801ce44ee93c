"""Sphinx settings for `make docs`. The source is the whole checkout, so that links work in both."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent))
from reference_pages import write_reference

project = "bayes-transfer"
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**", "notebooks/*.md", "notebooks/*.ipynb"]
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_title = "furo", project
html_static_path = html_css_files = ["manual.css"]
toc_object_entries_show_parents = "hide"

default_role = "literal"
autodoc_typehints = "none"
napoleon_use_ivar = True
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
# The lessons are shown with the outputs that `make notebooks` stored.
nb_execution_mode = "off"

write_reference(Path(__file__).parent / "reference")
