"""The trees as other processors run them, over their time here, and whether the bits are the same.

python benchmarks/processors.py [--quick]

Numba's settings hide this processor's wider vectors from one process for each path. The processes
take turns, and each keeps its best CPU time of five. The generic path has vectors of 128 bits, as
Apple's and Graviton's processors do. Each path is compiled on its first use, so --quick runs only
this processor's.
"""

import hashlib
import os
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import pandas as pd
from command_line import parser_of
from trees import SHAPES, nasdaq

from quantbag import ensembles as qe
from quantbag.ensembles.core import x86

PATHS = {
    "here": {},
    "AVX2": {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2"},
    "generic": {"NUMBA_ENABLE_AVX": "0"},
}
ROUNDS = 5


def models(n_trees):
    forests = {title: qe.RandomForestRegressor(n_trees, **shape) for title, shape in SHAPES.items()}
    return forests | {"AdaBoost, depth 3": qe.AdaBoostRegressor(n_trees, learning_rate=0.01)}


def measure(model, data):
    """The CPU time of a fit, and a digest of its forecasts."""
    X, y, later_x, _ = data
    started = time.process_time()
    model.set_params(random_state=0).fit(X, y)
    seconds = time.process_time() - started
    return seconds, hashlib.sha256(model.predict(later_x).tobytes()).hexdigest()


def serve(n_trees):
    """Answer each title that is read with a measurement."""
    data = nasdaq(3500, 10)
    for title in sys.stdin:
        print(*measure(models(n_trees)[title.strip()], data), flush=True)


def ask(server, title):
    print(title, file=server.stdin, flush=True)
    seconds, digest = server.stdout.readline().split()
    return float(seconds), digest


def compare(paths, n_trees):
    command = [sys.executable, __file__, "--serve", str(n_trees)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    rows = []
    with ExitStack() as stack:
        servers = {
            path: stack.enter_context(subprocess.Popen(command, env=os.environ | settings, **pipes))
            for path, settings in paths.items()
        }
        for title in list(models(n_trees)) * ROUNDS:
            rows += [(title, path, *ask(server, title)) for path, server in servers.items()]
    fits = pd.DataFrame(rows, columns=["shape", "path", "seconds", "digest"])
    best = fits.pivot_table("seconds", "shape", "path", aggfunc="min", sort=False)
    ratios = best.div(best["here"], axis=0)
    ratios.loc["geometric mean"] = np.exp(np.log(ratios).mean())
    print(ratios.round(2).to_string())
    if (fits.groupby("shape")["digest"].nunique() > 1).any():
        sys.exit("The forecasts differ between the paths.")
    print("The forecasts have the same bits on every path.")


def main():
    parser = parser_of(__doc__)
    parser.add_argument("--serve", type=int, metavar="TREES", help="be one of the processes")
    options = parser.parse_args()
    if options.serve:
        serve(options.serve)
    elif options.quick:
        compare({"here": {}}, 2)
    elif x86.HAS_AVX512:
        compare(PATHS, 100)
    else:
        print("Skipped, as this processor has no AVX-512 to compare with.")


if __name__ == "__main__":
    main()
