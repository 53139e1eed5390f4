"""Sphinx's settings.

``make docs`` builds the README, the pages that it links, and the API reference.
"""

import re

from quantbag.settings import Settings

project = "quantbag"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**"]
exclude_patterns = [".*", "build"]
default_role = "literal"
myst_heading_anchors = 3

add_module_names = False
autodoc_member_order = "groupwise"
autodoc_typehints = "none"
autodoc_preserve_defaults = True
napoleon_google_docstring = False
napoleon_use_param = False
napoleon_custom_sections = [
    "Returns",
    ("Attributes", "params_style"),
]  # Ours are prose, and name no types.

html_show_copyright = False
html_show_sourcelink = False
html_theme_options = {"page_width": "1200px", "sidebar_width": "240px", "body_max_width": "auto"}
toc_object_entries_show_parents = "hide"

ASIDE = ("aliases", "model_config", "model_fields")


def list_pages(app, name, source):
    """The README's table of pages is the table of contents."""
    if name == root_doc:
        pages = dict.fromkeys(
            re.findall(r"\]\(([\w/-]+)\.md\)", source[0].partition("## Manual")[2])
        )
        source[0] += "\n".join(
            ["\n```{toctree}", ":hidden:", ":glob:", "", *pages, "docs/api/*", "```"]
        )


def skip_borrowed(app, what, name, member, skip, options):
    """Leave out what comes from Python, scikit-learn or pydantic."""
    module = getattr(getattr(member, "fget", member), "__module__", None) or ""
    of_text_or_errors = not module and name in dir(str) + dir(Exception)
    return (
        True
        if of_text_or_errors or module.startswith(("sklearn", "pydantic", "enum")) or name in ASIDE
        else None
    )


def shorten_signature(app, what, name, member, options, signature, returned):
    """A table of settings lists them as parameters, and a result is never built by hand."""
    if what == "class" and issubclass(member, Settings):
        return "(...)", None
    if what == "class" and "Parameters" not in (member.__doc__ or ""):
        return "", None
    return None


def setup(app):
    app.connect("source-read", list_pages)
    app.connect("autodoc-skip-member", skip_borrowed)
    app.connect("autodoc-process-signature", shorten_signature)
