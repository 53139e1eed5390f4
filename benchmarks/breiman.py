"""Breiman's bagging tables, ours beside his, and the out-of-bag score on overlapping labels.

See docs/estimators.md.

python benchmarks/breiman.py [--repeats N] [--data FOLDER] [--scikit-learn] [--relatives] [--quick]

The exit status is 1 if a Friedman figure is missed by over 10%, or if our out-of-bag R² finds skill
in noise.
"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from command_line import SHARED, parser_of
from sklearn import datasets, ensemble
from sklearn.base import clone, is_classifier
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from quantbag.ensembles import BaggedTreesClassifier, BaggedTreesRegressor, RandomForestRegressor
from quantbag.ensembles import relatives as qr
from quantbag.ensembles.bagging import BaggingRegressor
from quantbag.ensembles.iterated import IteratedBaggingRegressor

# Test MSE: pruned tree and bagged (1996), bagged and iterated (2001).
REGRESSION = {
    "Boston": (20.0, 11.6, 11.4, 9.7),
    "ozone": (23.9, 18.8, 17.8, 17.8),
    "Friedman 1": (11.4, 6.1, 6.3, 4.1),
    "Friedman 2": (31_100, 22_100, 21_500, 21_500),
    "Friedman 3": (0.0403, 0.0242, 0.0248, 0.0248),
}
# Test error in %: pruned tree and bagged (1996).
CLASSIFICATION = {
    "waveform": (29.1, 19.3),
    "breast cancer": (5.9, 3.7),
    "ionosphere": (11.2, 7.9),
    "diabetes": (25.3, 23.9),
    "glass": (30.4, 23.6),
}
# The file, whether it has a header, the target's column and the features' columns.
FILES = {
    "Boston": ("boston.csv", True, -1, slice(0, -1)),
    "ozone": ("ozone_330.csv", True, 4, slice(5, None)),
    "breast cancer": ("breast_cancer_wisconsin.csv", False, -1, slice(1, -1)),
    "ionosphere": ("ionosphere.csv", False, -1, slice(0, -1)),
    "diabetes": ("pima_diabetes.csv", False, -1, slice(0, -1)),
    "glass": ("glass.csv", False, -1, slice(0, -1)),
}


def make_waveform(n_rows, random_state):
    """Each class mixes two of three triangular waves, seen at 21 points through noise of SD 1."""
    rng = np.random.default_rng(random_state)
    waves = np.maximum(6 - abs(np.arange(1, 22) - np.array([[7], [11], [15]])), 0)
    label, mix = rng.integers(3, size=n_rows), rng.random((n_rows, 1))
    return mix * waves[label] + (1 - mix) * waves[label - 1] + rng.normal(size=(n_rows, 21)), label


# The generator and the number of training rows.
GENERATORS = {
    "Friedman 1": (partial(datasets.make_friedman1, noise=1), 200),
    "Friedman 2": (partial(datasets.make_friedman2, noise=125), 200),
    "Friedman 3": (partial(datasets.make_friedman3, noise=0.1), 200),
    "waveform": (make_waveform, 300),
}


def splits(name, folder, repeats):
    """Training features and targets, then test ones: 2,000 fresh rows, or a random tenth
    of a file.
    """
    if name in FILES:
        file, header, target, features = FILES[name]
        table = pd.read_csv(folder / file, header=0 if header else None, na_values="?")
    for seed in range(repeats):
        if name in FILES:
            rows, cut = table.sample(frac=1, random_state=seed), round(0.9 * len(table))
            X, y = rows.iloc[:, features].to_numpy(float), rows.iloc[:, target].to_numpy()
        else:
            generate, cut = GENERATORS[name]
            X, y = generate(cut + 2000, random_state=seed)
        yield X[:cut], y[:cut], X[cut:], y[cut:]


def losses(model, predicted, actual):
    return 100.0 * (predicted != actual) if is_classifier(model) else (predicted - actual) ** 2


def pruned_predictions(model, X, penalties):
    """Penalties x rows: the predictions of a scikit-learn tree cut back at each cost per leaf, as
    in CART.

    Refitting with each ``ccp_alpha`` would be far slower, and would prune a classifier by Gini and
    not by errors.
    """
    tree, values = model.tree_, model.tree_.value[:, 0]
    risk = 100 * (1 - values.max(axis=1)) if is_classifier(model) else tree.impurity
    cost = (risk * tree.n_node_samples / tree.n_node_samples[0])[:, None] + penalties
    is_leaf = np.ones(cost.shape, bool)
    left, right = tree.children_left, tree.children_right
    inner = np.flatnonzero(left >= 0)
    for node in inner[::-1]:
        if_split = cost[left[node]] + cost[right[node]]
        is_leaf[node] = cost[node] <= if_split
        cost[node] = np.minimum(cost[node], if_split)
    answering = np.where(is_leaf, np.arange(len(cost))[:, None], len(cost))
    for node in (
        inner
    ):  # A parent's number is below its children's, so the least is the highest cut on the path.
        for child in (left[node], right[node]):
            answering[child] = np.minimum(answering[child], answering[node])
    nodes = answering[model.apply(X)].T
    return (
        model.classes_[values.argmax(axis=1)][nodes] if is_classifier(model) else values[nodes, 0]
    )


def pruned_tree(model, X, y, X_test):
    """The predictions of one tree, pruned by 10-fold cross-validation."""
    penalties = np.geomspace(0.2, 1e-4, 50) * (50 if is_classifier(model) else y.var())
    total = np.zeros(len(penalties))
    for train, test in KFold(10).split(X):
        predicted = pruned_predictions(clone(model).fit(X[train], y[train]), X[test], penalties)
        total += losses(model, predicted, y[test]).sum(axis=1)
    return pruned_predictions(model.fit(X, y), X_test, penalties)[total.argmin()]


def measure(name, models, folder, repeats):
    """Repeats x models: the test error. The first model is a tree, which is pruned."""
    rows = []
    for seed, (X, y, X_test, y_test) in enumerate(splits(name, folder, repeats)):
        tree, *others = (clone(model).set_params(random_state=seed) for model in models.values())
        predicted = [
            pruned_tree(tree, X, y, X_test),
            *(model.fit(X, y).predict(X_test) for model in others),
        ]
        rows.append(losses(tree, np.array(predicted), y_test).mean(axis=1))
    return pd.DataFrame(rows, columns=list(models))


def compare(title, published, columns, models, folder, repeats):
    """Print a table; ``columns`` names our model for each published figure.

    Returns the Friedman figures missed.
    """
    print(f"\n{title}\n{'':14}{'':24}{'ours':>10}{'± s.e.':>10}{'Breiman':>10}")
    missed = []
    for name, figures in published.items():
        if name in FILES and not (folder / FILES[name][0]).is_file():
            print(f"{name:14}skipped: there is no {folder / FILES[name][0]}")
            continue
        errors = measure(name, models, folder, repeats)
        for model, ours in errors.items():
            his = [
                figure for column, figure in zip(columns, figures, strict=True) if column == model
            ]
            beside = "".join(f"{figure:10g} {ours.mean() / figure - 1:+4.0%}" for figure in his)
            print(f"{name:14}{model:24}{ours.mean():10.5g}{ours.sem():10.3g}{beside}", flush=True)
            if name.startswith("Friedman") and any(
                abs(ours.mean() / figure - 1) > 0.1 for figure in his
            ):
                missed.append(f"{name}, {model}")
    return missed


def relatives(folder, repeats):
    """Print each relative's test error as a multiple of bagging's, on the same splits, with 50
    members.
    """
    regressors = {
        "bagged trees": BaggedTreesRegressor(50),
        "random splits": qr.RandomSplitRegressor(50),
        "convex": qr.ConvexRegressor(n_estimators=50),
        "double": qr.DoubleBaggingRegressor(),
        "embeddings": qr.EmbeddingRegressor(n_estimators=50),
        "subsets": BaggingRegressor(qr.ForwardSelectionRegressor(n_features=4), 50),
        "mars": BaggingRegressor(qr.MarsRegressor(max_degree=2), 10),
        "survival": qr.SurvivalTreesRegressor(),
    }
    classifiers = {
        "bagged trees": BaggedTreesClassifier(50, voting="hard"),
        "three learners": qr.ThreeLearnerClassifier(),
        "arcing": qr.ArcingClassifier(),
        "random splits": qr.RandomSplitClassifier(50),
        "convex": qr.ConvexClassifier(n_estimators=50),
        "flipping": qr.FlippingClassifier(n_estimators=50),
        "double": qr.DoubleBaggingClassifier(),
        "functional": qr.FunctionalClassifier(),
    }
    for names, models in ((REGRESSION, regressors), (CLASSIFICATION, classifiers)):
        table = {}
        for name in (
            name for name in names if name not in FILES or (folder / FILES[name][0]).is_file()
        ):
            errors = []
            for seed, (X, y, X_test, y_test) in enumerate(splits(name, folder, repeats)):
                X, X_test = (
                    np.where(np.isnan(rows), np.nanmean(X, axis=0), rows) for rows in (X, X_test)
                )
                low = (
                    0 if models is classifiers else y.min()
                )  # A survival tree takes waits, which are not negative.
                y, y_test = (y - low, y_test - low) if low else (y, y_test)
                fits = (
                    clone(model).set_params(random_state=seed).fit(X, y)
                    for model in models.values()
                )
                errors.append([losses(fit, fit.predict(X_test), y_test).mean() for fit in fits])
            table[name] = np.mean(errors, axis=0) / np.mean(errors, axis=0)[0]
        print(pd.DataFrame(table, list(models)).round(2).to_string(), end="\n\n", flush=True)


def overlapping_labels(n_walks, n_trees):
    """Print the R² that bagged trees claim on random walks, and what they earn later.

    Returns our false claims.
    """
    honest = {"resampling": "moving_block", "block_length": 200, "label_span": 20}
    models = {
        "scikit-learn's forest": ensemble.RandomForestRegressor(n_trees),
        "our forest, blocks": RandomForestRegressor(n_trees, **honest),
        "our bagging, blocks": BaggingRegressor(n_estimators=n_trees, **honest),
    }
    print(
        f"\nR² of 20-bar labels, over {n_walks} random "
        f"walks\n{'':24}{'out of bag':>18}{'later rows':>18}"
    )
    fooled, now = [], np.arange(250, 3250)
    for name, model in models.items():
        scores = []
        for seed in range(n_walks):
            walk = np.random.default_rng(seed).normal(0, 0.01, 3270).cumsum()
            X = np.column_stack([walk[now] - walk[now - bars] for bars in (20, 40, 60, 120, 250)])
            y = walk[now + 20] - walk[now]
            model.set_params(oob_score=True, random_state=seed).fit(X[:2000], y[:2000])
            scores.append((model.oob_score_, r2_score(y[2020:], model.predict(X[2020:]))))
        mean, error = np.mean(scores, axis=0), np.std(scores, axis=0, ddof=1) / np.sqrt(n_walks)
        print(
            f"{name:24}{mean[0]:+11.2f} ± {error[0]:.2f}{mean[1]:+11.2f} ± {error[1]:.2f}",
            flush=True,
        )
        if name.startswith("our") and not mean[0] <= 2 * error[0]:
            fooled.append(f"{name}, out of bag")
    return fooled


def main():
    parser = parser_of(__doc__)
    parser.add_argument("--repeats", type=int, default=100)
    parser.add_argument("--data", type=Path, default=SHARED / "breiman")
    parser.add_argument(
        "--scikit-learn", action="store_true", help="add its bagging, which is slow, to the tables"
    )
    parser.add_argument(
        "--relatives", action="store_true", help="only set the relatives of bagging beside it"
    )
    options = parser.parse_args()
    if options.repeats < 2:
        parser.error("--repeats must be at least 2")
    if options.relatives:
        return relatives(options.data, options.repeats)
    regressors = {
        "pruned tree": DecisionTreeRegressor(),
        "bagged": BaggedTreesRegressor(100),
        "iterated": IteratedBaggingRegressor(100),
        "iterated, 10% tolerance": IteratedBaggingRegressor(100, tolerance=0.1),
        "smeared": BaggedTreesRegressor(100, bootstrap=False, output_noise=1.0),
    }
    classifiers = {
        "pruned tree": DecisionTreeClassifier(),
        "bagged": BaggedTreesClassifier(100, voting="hard"),
    }
    if options.scikit_learn:
        regressors["scikit-learn bagged"] = ensemble.BaggingRegressor(n_estimators=100)
        classifiers["scikit-learn bagged"] = ensemble.BaggingClassifier(n_estimators=100)
    columns, run = ("pruned tree", "bagged", "bagged", "iterated"), (options.data, options.repeats)
    if options.quick:  # Too few repeats to judge by.
        simulated = {"Friedman 1": REGRESSION["Friedman 1"]}
        compare("Test MSE", simulated, columns, regressors, options.data, 2)
        overlapping_labels(2, 20)
        return None
    missed = compare("Test MSE", REGRESSION, columns, regressors, *run)
    missed += compare("Test error in %", CLASSIFICATION, columns[:2], classifiers, *run)
    missed += overlapping_labels(max(options.repeats // 10, 2), 100)
    if missed:
        raise SystemExit(f"Missed: {'; '.join(missed)}")
    return None


if __name__ == "__main__":
    main()
