import importlib
import sys

import pytest

from quantbag.workspace.fingerprint.strategy import strategy_digest as digest


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Write a user's package and import its ``model`` afresh, as a new process would."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "own").mkdir()

    def forget():
        for name in ("own", "own.model", "own.helper"):
            sys.modules.pop(name, None)

    def load(model, helper):
        for name, text in {"__init__": "", "model": model, "helper": helper}.items():
            (tmp_path / "own" / f"{name}.py").write_text(text)
        forget()
        importlib.invalidate_caches()
        return importlib.import_module("own.model")

    yield load
    forget()


@pytest.mark.parametrize(
    "body",
    [
        "import own.helper; return own.helper.SHIFT",
        "from own.helper import SHIFT; return SHIFT",
        "from . import helper; return helper.SHIFT",
        "from .helper import SHIFT; return SHIFT",
    ],
)
def test_a_helper_imported_inside_a_function_counts_before_the_first_call(load, body):
    model = f"def fit():\n    {body}\n"
    fit = load(model, "SHIFT = 1").fit
    before = digest(fit)
    assert fit() == 1
    assert digest(fit) == before == digest(load(model, "SHIFT = 1  # a comment").fit)
    assert digest(load(model, "SHIFT = 2").fit) != before


def test_an_import_that_fails_is_left_to_the_function(load):
    assert digest(load("def fit():\n    import absent_module\n", "").fit)


def test_switching_between_two_helpers_is_an_edit(load):
    model = "from own import helper\ndef fit(x):\n    return helper.use(x)\n"
    helpers = "def double(x):\n    return 2 * x\ndef half(x):\n    return x / 2\nuse = "
    assert digest(load(model, helpers + "double").fit) != digest(load(model, helpers + "half").fit)
