"""An import that is put off changes nothing for the module that asked for it."""

import sys

import pytest

from quantbag.cli.imports import import_without


@pytest.fixture
def write_user(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "slow_module.py").write_text("ANSWER = 42")
    yield (tmp_path / "its_user.py").write_text
    for name in ("slow_module", "its_user"):
        sys.modules.pop(name, None)


def test_a_module_that_is_only_named_loads_when_it_is_read(write_user):
    write_user("import slow_module")
    import_without("its_user", "slow_module")
    assert "slow_module" not in sys.modules
    assert sys.modules["its_user"].slow_module.ANSWER == 42


def test_a_module_that_is_read_at_once_is_the_real_one_and_stays(write_user):
    write_user("from slow_module import ANSWER")
    import_without("its_user", "slow_module")
    assert vars(sys.modules["slow_module"])["ANSWER"] == sys.modules["its_user"].ANSWER


def test_a_failed_import_leaves_no_stand_in(write_user):
    write_user("import slow_module\n1 / 0")
    with pytest.raises(ZeroDivisionError):
        import_without("its_user", "slow_module")
    assert "slow_module" not in sys.modules
