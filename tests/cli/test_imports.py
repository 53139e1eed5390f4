"""An import that is put off changes nothing for the module that asked for it."""

import gc
import sys

import pytest

from quantbag.cli.imports import import_without


@pytest.fixture
def write_user(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "large").mkdir()
    (tmp_path / "large" / "slow.py").write_text("ANSWER = 42")
    yield (tmp_path / "its_user.py").write_text
    gc.unfreeze()
    for name in ("large", "large.slow", "its_user"):
        sys.modules.pop(name, None)


def test_a_subpackage_that_is_only_named_loads_when_it_is_read(write_user):
    write_user("from large import slow")
    import_without("its_user", "large.slow")
    assert "large.slow" not in sys.modules
    assert sys.modules["its_user"].slow.ANSWER == 42


def test_a_subpackage_that_is_read_at_once_is_the_real_one_and_stays(write_user):
    write_user("from large.slow import ANSWER")
    import_without("its_user", "large.slow")
    assert sys.modules["its_user"].ANSWER == 42
    assert "ANSWER" in vars(sys.modules["large.slow"])
    assert sys.modules["large"].slow is sys.modules["large.slow"]


def test_a_failed_import_leaves_no_stand_in(write_user):
    write_user("import large.slow\n1 / 0")
    with pytest.raises(ZeroDivisionError):
        import_without("its_user", "large.slow")
    assert "large.slow" not in sys.modules
    assert not hasattr(sys.modules["large"], "slow")
