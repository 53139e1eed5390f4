"""The tree core beside scikit-learn, LightGBM and scikit-learn-intelex, on one core.

    python benchmarks/trees.py [forests] [family] [study] [large] [floor] [--quick]

A time is the CPU time of a whole fit, sorting or binning included, over its number of trees.
Contestants take turns, and each keeps its best of three. Every contestant in a row grows the same
number of trees. Beside each time is the error on later rows: the MSE over that of the training
mean, or the share misclassified. A peer that is not installed (benchmarks/requirements.txt) is left
out. LightGBM and intelex cut only at the edges of about 256 bins.
"""

import time
from functools import partial

import numba
import numpy as np
from command_line import is_installed, parser_of
from sklearn import ensemble
from sklearn.base import clone, is_classifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from threadpoolctl import threadpool_limits

import quantbag as qb
from quantbag import ensembles as qe
from quantbag.ensembles.core.split import PAIR, add_rows

ROUNDS = 3
SHAPES = {
    "unpruned, all features": {},
    "unpruned, 3 features a split": {"max_features": 3},
    "leaf 50, all features": {"min_samples_leaf": 50},
    "leaf 50, 3 features a split": {"min_samples_leaf": 50, "max_features": 3},
}
LARGE = {"min_samples_leaf": 1000, "max_features": 10}


def nasdaq(n_rows, n_lags):
    """Lagged daily returns and the next one: the first ``n_rows`` to train, the rest to test."""
    returns = qb.sample_prices().close.iloc[:, 0].pct_change().dropna().to_numpy()
    windows = np.lib.stride_tricks.sliding_window_view(returns, n_lags + 1)
    X, y = windows[:, :-1].copy(), windows[:, -1].copy()
    return X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]


def simulated(quick):
    n_rows = 4000 if quick else 200_000
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows * 5 // 4, 30))
    y = 0.1 * X[:, 0] * (X[:, 1] > 0) + 0.1 * np.sin(X[:, 2]) + rng.normal(size=len(X))
    return X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]


def best_seconds(jobs, rounds=ROUNDS):
    best = dict.fromkeys(jobs, np.inf)
    for _ in range(rounds):
        for name, job in jobs.items():
            start = time.process_time()
            job()
            best[name] = min(best[name], time.process_time() - start)
    return best


def forests(n_trees, shape, data):
    n_rows, n_features = data[0].shape
    models = {
        "quantbag": qe.RandomForestRegressor(n_trees, **shape),
        "scikit-learn": ensemble.RandomForestRegressor(n_trees, **shape),
    }
    if is_installed("lightgbm"):
        from lightgbm import LGBMRegressor

        leaf = shape.get("min_samples_leaf", 1)
        models["LightGBM"] = LGBMRegressor(
            boosting_type="rf",
            n_estimators=n_trees,
            subsample=0.632,  # the share of distinct rows in a bootstrap
            subsample_freq=1,
            min_child_samples=leaf,
            num_leaves=int(0.632 * n_rows / leaf),
            feature_fraction_bynode=shape.get("max_features", n_features) / n_features,
            n_jobs=1,
            verbose=-1,
        )
    if is_installed("sklearnex"):
        from sklearnex.ensemble import RandomForestRegressor

        models["intelex"] = RandomForestRegressor(n_trees, n_jobs=1, **shape)
    return models


def race(title, models, data, quick, rounds=ROUNDS):
    """Print a row; return each peer's time over ours."""
    X, y, later_x, later_y = data
    if quick:
        X = X[:200]
        y = y[:200]
        later_x = later_x[:50]
        later_y = later_y[:50]
        rounds = 1
        for model in models.values():
            model.set_params(n_estimators=2)
    clone(models["quantbag"]).set_params(n_estimators=2).fit(X, y)  # Compiles.
    jobs = {
        name: partial(model.set_params(random_state=0).fit, X, y) for name, model in models.items()
    }
    seconds, cells, ms = best_seconds(jobs, rounds), [], {}
    for name, model in models.items():
        # Boosting may stop early.
        grown = (
            len(model.estimators_)
            if name == "scikit-learn"
            else getattr(model, "n_estimators_", model.n_estimators)
        )
        ms[name], forecast = 1000 * seconds[name] / grown, model.predict(later_x)
        if is_classifier(model):
            error = np.mean(forecast != later_y)
        else:
            error = np.mean((forecast - later_y) ** 2) / np.mean((y.mean() - later_y) ** 2)
        ratio = "" if name == "quantbag" else f" {ms[name] / ms['quantbag']:5.1f}x"
        cells.append(f"{name} {ms[name]:8.3f} ({error:.3f}){ratio}")
    print(f"  {title:34}", " | ".join(cells), flush=True)
    return {name: ms[name] / ms["quantbag"] for name in ms}


def twins(name, n_trees, **options):
    if name.startswith("BaggedTrees"):
        tree = (DecisionTreeClassifier if name.endswith("Classifier") else DecisionTreeRegressor)(
            **options
        )
        theirs = getattr(ensemble, name.replace("BaggedTrees", "Bagging"))(tree, n_trees)
    else:
        theirs = getattr(ensemble, name)(n_estimators=n_trees, **options)
    return {"quantbag": getattr(qe, name)(n_trees, **options), "scikit-learn": theirs}


def run_forests(quick):
    print("3,500 NASDAQ rows x 10 lags: ms a tree (test error), and how many times ours")
    data = nasdaq(3500, 10)
    rows = [
        race(title, forests(100 if "min_samples_leaf" in shape else 30, shape, data), data, quick)
        for title, shape in SHAPES.items()
    ]
    rows.append(
        race("AdaBoost, depth 3", twins("AdaBoostRegressor", 100, learning_rate=0.01), data, quick)
    )
    ratios = [row["scikit-learn"] for row in rows]
    print(
        f"  against scikit-learn: geometric mean {np.exp(np.log(ratios).mean()):.1f}x, least "
        f"{min(ratios):.1f}x"
    )


def run_family(quick):
    print("The other estimators, on the same rows")
    data = X, y, later_x, later_y = nasdaq(3500, 10)
    for edges in ([0], [-0.005, 0.005]):
        labelled = X, np.digitize(y, edges), later_x, np.digitize(later_y, edges)
        for name, n_trees in (("BaggedTrees", 20), ("RandomForest", 40), ("AdaBoost", 100)):
            race(
                f"{name}, {len(edges) + 1} classes",
                twins(f"{name}Classifier", n_trees),
                labelled,
                quick,
            )
    for loss in ("squared_error", "absolute_error", "huber"):
        race(
            f"gradient boosting, {loss}",
            twins("GradientBoostingRegressor", 50, loss=loss),
            data,
            quick,
        )


def run_study(quick):
    print("A default study's fits: 300 trees on 5 lags")
    for n_rows in (750, 4500):
        data = nasdaq(n_rows, 5)
        race(
            f"bagging, {n_rows} rows",
            twins("BaggedTreesRegressor", 300, min_samples_leaf=0.1),
            data,
            quick,
        )
        race(
            f"forest, {n_rows} rows",
            twins("RandomForestRegressor", 300, min_samples_leaf=0.1, max_features=1 / 3),
            data,
            quick,
        )
        race(
            f"AdaBoost, {n_rows} rows",
            twins("AdaBoostRegressor", 300, learning_rate=0.01),
            data,
            quick,
        )
    print(
        "The classic experiment: 1,000 trees on 1,760 rows x 3 lags, and train and test curves "
        "at 100 sizes"
    )
    X, y, later_x, _ = nasdaq(1760, 3)
    rows = np.vstack([X, later_x[:750]])
    n_trees = 10 if quick else 1000
    for model in (
        qe.BaggedTreesRegressor(n_trees, random_state=0),
        qe.AdaBoostRegressor(n_trees, learning_rate=0.01, random_state=0),
    ):
        jobs = {
            "fit": partial(model.fit, X, y),
            "curves": partial(model.staged_curve, rows, range(10, n_trees + 1, 10)),
        }
        print(
            f"  {type(model).__name__:34}",
            " | ".join(f"{job} {s:.3f} s" for job, s in best_seconds(jobs).items()),
        )


def run_large(quick):
    print("200,000 simulated rows x 30 features, leaf 1,000, 10 features a split")
    data = simulated(quick)
    race("a fit of 4 trees, once", forests(4, LARGE, data), data, quick, rounds=1)
    fast = {
        name: model for name, model in forests(100, LARGE, data).items() if name != "scikit-learn"
    }
    race("a fit of 100 trees, once", fast, data, quick, rounds=1)


@numba.njit
def bare_pass(order, pairs, copy, repeats):
    """The least that an entry of a sorted column costs: add up its row's two numbers, with vectors,
    and copy it.
    """
    total = 0.0
    for _ in range(repeats):
        for column in range(order.shape[0]):
            rows, target = order[column], copy[column]
            total += add_rows(rows, 0, len(rows), pairs)[1]
            for i in range(len(rows)):
                target[i] = rows[i]
    return total


def run_floor(quick):
    print(
        "Beside a bare pass: ns for each entry of a sorted column in a node that is split, all "
        "features scanned"
    )
    small = nasdaq(3500, 10)
    for title, (X, y, *_), n_trees, leaf in (
        ("unpruned", small, 30, 1),
        ("leaf 50", small, 200, 50),
        ("200,000 x 30, leaf 1,000", simulated(quick), 10, 1000),
    ):
        model = qe.RandomForestRegressor(2 if quick else n_trees, min_samples_leaf=leaf)
        model.set_params(random_state=0).fit(X, y)
        drawn = np.flatnonzero(np.random.default_rng(0).random(len(y)) < 0.632)
        order, pairs = (
            np.ascontiguousarray(drawn[X[drawn].argsort(axis=0)].T, np.int32),
            np.ones(len(y), PAIR),
        )
        nodes = model.trees_.nodes
        passes = round(float(nodes["share"][nodes["feature"] >= 0].sum()))
        jobs = {
            "kernel": partial(model.fit, X, y),
            "bare": partial(bare_pass, order, pairs, order.copy(), passes),
        }
        ns = {
            name: 1e9 * seconds / (passes * order.size)
            for name, seconds in best_seconds(jobs).items()
        }
        print(
            f"  {title:34} kernel {ns['kernel']:.2f} | bare {ns['bare']:.2f} | "
            f"{ns['kernel'] / ns['bare']:.1f}x"
        )


PARTS = {
    "forests": run_forests,
    "family": run_family,
    "study": run_study,
    "large": run_large,
    "floor": run_floor,
}

if __name__ == "__main__":
    options = parser_of(__doc__, PARTS).parse_args()
    with threadpool_limits(1):
        for part in options.parts:
            PARTS[part](options.quick)
