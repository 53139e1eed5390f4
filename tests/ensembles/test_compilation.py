"""The compiled code is cached safely, and gives the same answers on any processor."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from quantbag import jit
from quantbag.ensembles.core import x86
from tests.ensembles.test_exact import awkward_rows

pytestmark = pytest.mark.slow

CALLEE = "from core.jit import inline\n@inline\ndef number():\n    return {}\n"
CALLER = """
from core.callee import number
from core.jit import folder_kernel
@folder_kernel
def answer():
    return number()
print(answer(), "cached" if answer.stats.cache_hits else "compiled")
"""
FITS = """
import numpy as np
from quantbag.ensembles import AdaBoostRegressor, RandomForestRegressor
X, y = np.load("X.npy"), np.load("y.npy")
models = RandomForestRegressor(5, max_features=2), AdaBoostRegressor(5, loss="exponential")
fits = [model.set_params(random_state=0).fit(X, y) for model in models]
print([fit.predict(X[::-1] * 1.01).tobytes() for fit in fits], fits[1].estimator_weights_.tobytes())
"""


def run(folder, *arguments, **variables):
    environment = {
        name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"
    } | variables
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.skipif(sys.platform != "linux", reason="moves the user's cache folder as Linux does")
def test_the_cache_outlives_a_closed_package_folder_but_not_an_edited_callee(tmp_path):
    core = tmp_path / "core"
    core.mkdir()
    shutil.copy(jit.__file__, core)
    (core / "caller.py").write_text(CALLER)
    (core / "callee.py").write_text(CALLEE.format(1))
    (core / "__pycache__").touch()  # not even root can write into a file

    def answer(cache=tmp_path / "cache"):
        return run(tmp_path, "-m", "core.caller", XDG_CACHE_HOME=str(cache))

    assert [answer(), answer()] == ["1 compiled", "1 cached"]
    (core / "callee.py").write_text(CALLEE.format(2))
    assert answer() == "2 compiled"
    assert answer(cache=core / "__pycache__") == "2 compiled"


@pytest.mark.skipif(
    not x86.HAS_AVX512, reason="every other test already runs without wide vectors here"
)
@pytest.mark.parametrize(
    "processor",
    [{"NUMBA_ENABLE_AVX": "0"}, {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2"}],
    ids=["no AVX", "AVX2"],
)
def test_a_processor_with_narrower_vectors_gives_the_same_bits(
    tmp_path, processor, monkeypatch, capsys
):
    X, y, _ = awkward_rows(0, 500)
    np.save(tmp_path / "X.npy", X)
    np.save(tmp_path / "y.npy", y)
    root = str(Path(jit.__file__).parents[1])
    there = run(tmp_path, "-c", FITS, PYTHONPATH=root, **processor)
    monkeypatch.chdir(tmp_path)
    exec(FITS, {})
    assert there == capsys.readouterr().out.strip()
