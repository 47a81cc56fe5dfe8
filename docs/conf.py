"""The manual as a site. From the project's root: sphinx-build -W -c docs . site"""

from varqtl import __version__

project, release = "varqtl", __version__
extensions = ["myst_parser", "sphinx_external_toc"]
# The root is the source, so that links to the README and to the full tables work in both places.
include_patterns = ["*.md", "docs/**", "verification/*.md", "benchmarks/*.md"]
external_toc_path = "docs/contents.yml"
myst_heading_anchors = 3
highlight_language = "none"
html_theme = "furo"
html_title = f"varqtl {release}"
html_copy_source = html_show_copyright = False
