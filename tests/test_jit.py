import gc
from pathlib import Path

import numba.core.caching
import pytest

import quantbag
from quantbag.jit import folder_kernel, kernel


def test_kernels_load_where_no_cache_can_be_written(monkeypatch):
    def refuse(self):
        raise PermissionError("read-only")

    monkeypatch.setattr(numba.core.caching._CacheLocator, "ensure_cache_path", refuse)
    for compile_ in (kernel, folder_kernel):
        doubled = compile_(lambda x: 2 * x)
        assert (doubled(2), doubled.stats.cache_path) == (4, None)


def test_no_module_asks_numba_for_a_cache_by_itself():
    """That fails on import where no cache can be written."""
    sources = Path(quantbag.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if "cache=True" in path.read_text(encoding="utf-8")] == []


def test_compiling_leaves_garbage_collection_on_even_if_it_fails():
    with pytest.raises(numba.TypingError):
        folder_kernel(lambda x: x.missing)(1)
    assert gc.isenabled()
