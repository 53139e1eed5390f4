"""Every name in the API reference has its parameters and what it returns, and every
example runs.
"""

import doctest
import inspect
import pkgutil
import re
from functools import cached_property
from importlib import import_module
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import quantbag
from quantbag.report import charts
from quantbag.settings import Settings
from tests.fake_yahoo import sessions
from tests.synthetic import random_bars

ROOT = Path(__file__).parents[1]
NEVER_BUILT_BY_HAND = {
    *(
        "Book",
        "Evidence",
        "Forward",
        "ForwardTest",
        "Orders",
        "Performance",
        "Prices",
        "Result",
        "Signals",
        "Stress",
    ),
    *("EventStudy", "Screen", "Seal", "Sweep", "Update", "Verdict"),
}


def in_the_reference():
    pages = "".join(page.read_text() for page in sorted(ROOT.glob("docs/api/*.rst")))
    for kind, path, listed in re.findall(r"\.\. auto(\w+):: (\S+)\n(?: +:members:(.*))?", pages):
        found = pkgutil.resolve_name(path)
        if kind != "module":
            yield found
            continue
        own = [
            name
            for name, each in vars(found).items()
            if inspect.getmodule(each) is found and name[0] != "_"
        ]
        yield from (
            getattr(found, name)
            for name in re.findall(r"\w+", listed) or getattr(found, "__all__", own)
        )


def members(owner):
    """Its public methods and properties, less other libraries' and those marked as only for our own
    packages.
    """
    for name in dir(owner) if inspect.isclass(owner) else ():
        member = inspect.getattr_static(owner, name, None)
        code = (
            getattr(member, "fget", None)
            or getattr(member, "func", None)
            or getattr(member, "__func__", member)
        )
        ours = inspect.isfunction(code) and code.__module__.startswith("quantbag")
        if ours and not name.startswith("_") and ":meta private:" not in (code.__doc__ or ""):
            yield code, isinstance(member, property | cached_property)


def parameters(thing):
    if inspect.isclass(thing) and issubclass(thing, Settings):
        return list(thing.model_fields)
    if inspect.isclass(thing) and (
        thing.__name__ in NEVER_BUILT_BY_HAND or issubclass(thing, Exception)
    ):
        return []
    return [name for name in inspect.signature(thing).parameters if name not in ("self", "cls")]


def faults(thing):
    text = inspect.cleandoc(thing.__doc__ or "")
    _, *parts = re.split(r"^(\w+)\n-{3,}\n", text, flags=re.MULTILINE)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    described = re.findall(
        r"\w+", " ".join(re.findall(r"^(\S.*)\n +\S", sections.get("Parameters", ""), re.MULTILINE))
    )
    yield from (f"the parameter {name}" for name in parameters(thing) if name not in described)
    if not inspect.isclass(thing) and not sections.get("Returns"):
        yield "Returns"


PUBLIC = list(in_the_reference())


def test_every_public_name_has_its_parameters_and_returns():
    things = dict.fromkeys(PUBLIC, False) | dict(
        member for each in PUBLIC for member in members(each)
    )
    assert {quantbag.Study.run, quantbag.Prices.between, charts.equity} < set(things)
    lacking = {
        thing.__qualname__: found
        for thing, is_property in things.items()
        if (found := ["a docstring"] * (not thing.__doc__) if is_property else list(faults(thing)))
    }
    assert lacking == {}


def test_the_check_finds_what_a_docstring_lacks():
    def halve(value, times):
        """Halve it.

        Parameters
        ----------
        value
            What to halve, so many times.
        """

    assert list(faults(halve)) == ["the parameter times", "Returns"]


def test_what_the_manual_imports_is_in_the_reference():
    manual = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")])
    imports = re.findall(r"^from (quantbag[\w.]*) import (.+)", manual, re.MULTILINE)
    paths = [f"{module}.{name}" for module, names in imports for name in names.split(", ")]
    paths += re.findall(r"`(quantbag(?:\.\w+)+)", manual) + [
        f"quantbag.{n}" for n in re.findall(r"qb\.(\w+)", manual)
    ]
    found = {path: pkgutil.resolve_name(path) for path in paths}
    assert [
        path for path, each in found.items() if not inspect.ismodule(each) and each not in PUBLIC
    ] == []


SOURCES = [
    path.relative_to(ROOT) for path in ROOT.glob("quantbag/**/*.py") if ">>>" in path.read_text()
]
MODULES = sorted(
    ".".join(path.with_suffix("").parts).replace(".chart_docs", ".charts") for path in SOURCES
)


@pytest.mark.slow
@pytest.mark.parametrize("module", MODULES)
def test_the_examples_run(module, tmp_path, monkeypatch, yahoo):
    yahoo.add("SPY", random_bars(300).set_axis(sessions("2019-12-02", 300)))
    yahoo.at("2021-06-01")
    monkeypatch.delenv("QUANTBAG_WORKSPACE")
    runner, failures = doctest.DocTestRunner(), []
    for test in doctest.DocTestFinder().find(import_module(module)):
        (tmp_path / test.name).mkdir()
        monkeypatch.chdir(tmp_path / test.name)
        for example in test.examples:
            example.options.pop(
                doctest.SKIP, None
            )  # It is marked so only because it asks Yahoo, which is faked here.
        runner.run(test, out=failures.append)
        plt.close("all")
    assert runner.tries
    assert not failures, "".join(failures)
