import numba.core.caching

from quantbag.portfolio.jit import folder_kernel, kernel


def test_kernels_load_where_no_cache_can_be_written(monkeypatch):
    def refuse(self):
        raise PermissionError("read-only")

    monkeypatch.setattr(numba.core.caching._CacheLocator, "ensure_cache_path", refuse)
    for compile_ in (kernel, folder_kernel):
        doubled = compile_(lambda x: 2 * x)
        assert (doubled(2), doubled.stats.cache_path) == (4, None)
