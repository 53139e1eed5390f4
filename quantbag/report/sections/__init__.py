"""The table of the report's sections.

Each module here that has a ``SECTION`` is one row, so a new section is one new file. Its parts are
those of ``report.parts``, and it reads only the ``Page``.
"""

from importlib import import_module
from pkgutil import iter_modules

from quantbag.report.parts import Section


def _find_sections() -> dict[str, Section]:
    modules = [import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__)]
    sections = [module.SECTION for module in modules if hasattr(module, "SECTION")]
    return {section.name: section for section in sorted(sections, key=lambda row: row.place)}


SECTIONS = _find_sections()
