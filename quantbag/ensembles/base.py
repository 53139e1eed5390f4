"""What every tree ensemble shares: input validation, staged predictions and the views inside."""

import functools
import math
from collections.abc import Iterable, Iterator
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils._param_validation import (
    Interval,
    RealNotInt,
    StrOptions,
    validate_parameter_constraints,
)
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, check_X_y, validate_data

from quantbag.ensembles.binning import (
    MAX_BINS,
    Binned,
    BinnedColumns,
    as_float32,
    encode,
    find_edges,
)
from quantbag.ensembles.core.grow import LEAF, Rules, Table
from quantbag.ensembles.growing import AnyTable, binned_table, sorted_table
from quantbag.ensembles.trees import Columns, Trees, blocks
from quantbag.jit import Array

Rows = ArrayLike | Binned

MAX_ROWS = 2**29
MAX_TARGET = 1e100
_TINY = 1e-300
_COPIED_CELLS = 2**22  # a larger table of features is read where it lies

COUNT = Interval(Integral, 1, 2**31, closed="left")
SHARE = Interval(RealNotInt, 0, 1, closed="right")
COMMON_PARAMETERS: dict[str, list[Any]] = {
    "n_estimators": [COUNT],
    "max_depth": [COUNT, None],
    "min_samples_split": [Interval(Integral, 2, 2**31, closed="left"), SHARE],
    "min_samples_leaf": [COUNT, Interval(RealNotInt, 0, 1, closed="neither")],
    "min_weight_fraction_leaf": [Interval(Real, 0, 0.5, closed="both")],
    "min_impurity_decrease": [Interval(Real, 0, None, closed="left")],
    "max_features": [COUNT, SHARE, StrOptions({"sqrt", "log2"}), None],
    "max_bins": [Interval(Integral, 2, MAX_BINS, closed="both"), None],
    "n_jobs": [Integral, None],
    "shrinkage": [Interval(Real, 0, np.inf, closed="both")],
    "random_state": ["random_state"],
}


class TreeEnsemble(BaseEstimator):
    """Trees whose scaled values are summed, and then finished into a forecast."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = COMMON_PARAMETERS
    # What ``to_arrays`` keeps beside the trees.
    _learned: ClassVar[tuple[str, ...]] = ("feature_importances_",)

    trees_: Trees
    feature_importances_: Array

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "trees_")

    @property
    def n_estimators_(self) -> int:
        """The members grown: fewer than ``n_estimators`` after an early stop."""
        return len(self.trees_)

    @property
    def split_counts_(self) -> Array:
        """How many splits use each feature, over all members."""
        counts = np.bincount(self.trees_.nodes["feature"] - LEAF, minlength=1 + self.n_features_in_)
        return counts[1:]  # The first counts the leaves.

    def staged_curve(self, X: Rows, sizes: Iterable[int]) -> Array:
        """The forecast at several sizes of the ensemble, from the one fit.

        Parameters
        ----------
        X
            Row x feature.
        sizes
            Numbers of members, counted from the first. A size past the last member means them all.

        Returns
        -------
        Size x row. With two classes it is the probability of ``classes_[1]``; with more, a last
        axis holds each one's.

        Examples
        --------
        >>> from quantbag.ensembles import RandomForestRegressor
        >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [0.0, 0.0, 4.0, 4.0]
        >>> RandomForestRegressor(50).fit(X, y).staged_curve(X, [1, 10, 50]).shape
        (3, 4)
        """
        x = self._columns(X)
        wanted = np.asarray(list(sizes))
        if wanted.ndim != 1 or not wanted.size or wanted.dtype.kind not in "iu" or wanted.min() < 1:
            raise ValueError(f"sizes must be one or more integers of at least 1, got {wanted!r}.")
        rising, places = np.unique(
            np.minimum(wanted.astype(np.int64), len(self.trees_)), return_inverse=True
        )
        parts = [np.stack(list(self._stages(block, rising))) for _, block in blocks(x)]
        curve = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
        return curve if np.array_equal(places, np.arange(len(places))) else curve[places]

    def top_levels(self, depth: int = 3, member: int = 0) -> list[dict[str, Any]]:
        """The top of one member's tree.

        Parameters
        ----------
        depth
            The last level to give; the root is 0.
        member
            Its number.

        Returns
        -------
        A dict for each node, level by level and left child first, with ``id``, ``parent``,
        ``depth``, ``feature``, ``threshold``, ``missing_left``, ``value`` and ``share``.
        ``feature`` is a column's number, or None at a leaf. Rows at or under ``threshold`` go left;
        where it is None at a split, all do but those with a missing value. ``share`` is the node's
        part of the member's training weight.

        Examples
        --------
        >>> from quantbag.ensembles import RandomForestRegressor
        >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [0.0, 0.0, 4.0, 4.0]
        >>> RandomForestRegressor(1, bootstrap=False).fit(X, y).top_levels()[0]["threshold"]
        1.5
        """
        check_is_fitted(self)
        if not 0 <= member < len(self.trees_):
            raise ValueError(f"member must be from 0 to {len(self.trees_) - 1}, got {member!r}.")
        root = self.trees_.offsets[member]
        levels: list[dict[str, Any]] = [{"id": 0, "parent": None, "depth": 0}]
        for entry in levels:
            node = self.trees_.nodes[root + entry["id"]]
            splits = node["feature"] != LEAF
            entry["feature"] = int(node["feature"]) if splits else None
            entry["threshold"] = (
                float(node["threshold"]) if splits and np.isfinite(node["threshold"]) else None
            )
            entry["missing_left"] = bool(node["missing_left"]) if splits else None
            entry["value"] = squeeze(self.trees_.values[root + entry["id"]]).tolist()
            entry["share"] = float(node["share"])
            if splits and entry["depth"] < depth:
                place = {"parent": entry["id"], "depth": entry["depth"] + 1}
                levels.extend({"id": int(node["left"]) + side, **place} for side in (0, 1))
        return levels

    @classmethod
    @functools.cache
    def _get_param_names(cls) -> list[str]:
        """List the parameters once: every clone asks several times, while holding the GIL."""
        return list(super()._get_param_names())

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's arguments, and do nothing else, as scikit-learn requires."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def _check_training(
        self, X: Rows, y: Any, sample_weight: ArrayLike | None
    ) -> tuple[Columns, Array, Array]:
        """The features as columns, the kernel's target, and each row's weight."""
        validate_parameter_constraints(self._parameter_constraints, vars(self), type(self).__name__)
        # If this fit fails, old trees must not meet new features.
        self._forget("trees_", "feature_names_in_")
        x = _plain_columns(X)
        if (
            x is not None
            and _is_plain(y, 1)
            and np.shape(y) == x.shape[1:]
            and np.isfinite(y).all()
        ):
            self.n_features_in_ = x.shape[0]
        elif isinstance(X, Binned):
            x = X.T
            y = check_X_y(X.codes, y)[1]
            self.n_features_in_ = X.shape[1]
        else:
            # What overflows float32 is refused as infinite.
            with np.errstate(over="ignore", invalid="ignore"):
                rows, y = validate_data(self, X, y, dtype=np.float32, ensure_all_finite="allow-nan")
            x = _as_columns(rows)
        if x.shape[1] > MAX_ROWS:
            raise ValueError(f"X has {x.shape[1]} rows, and the limit is {MAX_ROWS}.")
        self.n_samples_fit_ = x.shape[1]
        weight = np.ones(x.shape[1])
        if sample_weight is not None:
            weight = _check_sample_weight(
                sample_weight, weight, dtype=np.float64, ensure_non_negative=True
            )
            if not weight.any():
                raise ValueError("Every sample_weight is zero. Give some row a weight.")
        return x, self._encode(y), weight

    def _columns(self, X: Rows) -> Columns:
        """The features of rows to predict, as columns."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        x = _plain_columns(X)
        if isinstance(X, Binned):
            if (
                x is None
                or X.shape[1] != self.n_features_in_
                or not self.trees_.cuts_only_at(X.edges)
            ):
                raise ValueError(
                    "X must be one or more rows in the bins that this model was fitted on, or "
                    "not binned."
                )
            return x
        if (
            x is not None
            and x.shape[0] == self.n_features_in_
            and not hasattr(self, "feature_names_in_")
        ):
            return x
        with np.errstate(over="ignore", invalid="ignore"):
            rows = validate_data(
                self, X, dtype=np.float32, ensure_all_finite="allow-nan", reset=False
            )
        return _as_columns(rows)

    def _table(self, x: Columns, y: Array, weight: Array) -> tuple[AnyTable, Array]:
        """The sorted or binned table of the rows that have weight, and their mask."""
        if not (self.max_bins or isinstance(x, BinnedColumns)):
            return weighted_table(x, y, weight)
        weight = scaled_weights(weight)
        kept = weight > 0
        rows = None if kept.all() else np.flatnonzero(kept)
        if not isinstance(x, BinnedColumns):
            edges = find_edges(x.T, self.max_bins, rows, self.n_jobs)
            binned = encode(x.T, edges, rows, self.n_jobs)
        else:
            n_bins = 1 + np.isfinite(x.T.edges).sum(axis=1).max()
            if n_bins > (self.max_bins or MAX_BINS):
                raise ValueError(
                    f"X has {n_bins} bins, and max_bins={self.max_bins}. Give max_bins to "
                    "bin_rows instead."
                )
            binned = x.T if rows is None else x.T[rows]
        return binned_table(binned, y[kept], weight[kept], self.n_jobs), kept

    def _forget(self, *names: str) -> None:
        for name in names:
            if hasattr(self, name):
                delattr(self, name)

    def _rules(self, n_features: int, n_rows: int) -> Rules:
        """The parameters as counts.

        Shares are of ``n_rows``; AdaBoost lacks some parameters, which are then lax.
        """
        parameters = vars(self)
        min_leaf = _as_count(self.min_samples_leaf, n_rows)
        min_split = max(_as_count(parameters.get("min_samples_split", 2), n_rows), 2 * min_leaf)
        max_depth = int(self.max_depth or n_rows)
        return Rules(
            max_depth=max_depth,
            min_split=min_split,
            min_leaf=min_leaf,
            min_weight=_TINY,
            min_share=float(parameters.get("min_weight_fraction_leaf", 0)),
            min_gain=float(parameters.get("min_impurity_decrease", 0)),
            per_tree=n_features,
            per_split=_feature_count(parameters.get("max_features"), n_features),
            max_nodes=2 * min(max(n_rows // min_leaf, 1), 2 ** min(max_depth, 31)) - 1,
        )

    def _encode(self, y: Any) -> Array:
        raise NotImplementedError

    def _n_outputs(self) -> int:
        return 1

    def _scales(self) -> Array:
        return np.ones(len(self.trees_))

    def _finish(self, sums: Array, size: int) -> Array:
        """The forecast, as a new array, from the scaled sums of the first ``size`` members."""
        return sums / size

    def _stages(self, x: Columns, sizes: Array) -> Iterator[Array]:
        """The forecast at each of the rising ``sizes``."""
        sums = np.zeros((1, x.shape[1], self.trees_.values.shape[1]))
        scales = self._scales()
        done = 0
        for size in sizes:
            self.trees_.add(x, done, scales[done:size], sums)
            done = size
            yield self._finish(squeeze(sums[0]), size)

    def _final(self, X: Rows) -> Array:
        return next(self._stages(self._columns(X), np.array([len(self.trees_)])))

    def _every_stage(self, X: Rows) -> Iterator[Array]:
        return self._stages(self._columns(X), np.arange(1, len(self.trees_) + 1))


class MemberForecasts(TreeEnsemble):
    """An ensemble in which each member is a forecast of its own."""

    def member_predictions(self, X: Rows) -> Array:
        """Each member's own forecast.

        Parameters
        ----------
        X
            Row x feature.

        Returns
        -------
        Member x row; for a classifier, shaped as in ``staged_curve``.
        """
        x = self._columns(X)
        return squeeze(self.trees_.answers(x, 0, len(self.trees_)))


class TreeRegressor(RegressorMixin, TreeEnsemble):
    def predict(self, X: Rows) -> Array:
        """Forecast with all the members.

        Parameters
        ----------
        X
            Row x feature.

        Returns
        -------
        A value for each row.
        """
        return self._final(X)

    def staged_predict(self, X: Rows) -> Iterator[Array]:
        """Forecast after each member, in time that is linear in their number.

        Parameters
        ----------
        X
            Row x feature.

        Returns
        -------
        What ``predict`` gives with the first member, the first two, and so on.
        """
        return self._every_stage(X)

    def _encode(self, y: Any) -> Array:
        target = np.array(y, dtype=np.float64)
        most = np.abs(target).max()
        if not most <= MAX_TARGET:
            raise ValueError(
                f"y must be finite and at most {MAX_TARGET:g} in size, got {most:g}. Rescale it."
            )
        return target


class TreeClassifier(ClassifierMixin, TreeEnsemble):
    """Two classes take one output, the share of ``classes_[1]``; more take one each."""

    classes_: Array

    @property
    def n_classes_(self) -> int:
        """The length of ``classes_``."""
        return len(self.classes_)

    def predict_proba(self, X: Rows) -> Array:
        """The chance of each class.

        Parameters
        ----------
        X
            Row x feature.

        Returns
        -------
        Row x class, in the order of ``classes_``.
        """
        return self._by_class(self._final(X))

    def predict(self, X: Rows) -> Array:
        """The likeliest class.

        Parameters
        ----------
        X
            Row x feature.

        Returns
        -------
        One of ``classes_`` for each row.
        """
        return self._likeliest(self._final(X))

    def staged_predict_proba(self, X: Rows) -> Iterator[Array]:
        """The probabilities after each member.

        Parameters
        ----------
        X
            Row x feature.

        Returns
        -------
        What ``predict_proba`` gives with the first member, the first two, and so on.
        """
        return map(self._by_class, self._every_stage(X))

    def staged_predict(self, X: Rows) -> Iterator[Array]:
        """The class after each member.

        Parameters
        ----------
        X
            Row x feature.

        Returns
        -------
        What ``predict`` gives with the first member, the first two, and so on.
        """
        return map(self._likeliest, self._every_stage(X))

    def _encode(self, y: Any) -> Array:
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        return codes.astype(np.float64)

    def _n_outputs(self) -> int:
        return self.n_classes_ if self.n_classes_ > 2 else 1

    def _by_class(self, shares: Array) -> Array:
        if shares.ndim == 2:
            return shares
        return np.column_stack([1 - shares, shares][: self.n_classes_])

    def _likeliest(self, shares: Array) -> Array:
        return np.asarray(self.classes_[self._by_class(shares).argmax(axis=1)])

    def _votes(self, values: Array) -> Array:
        """Each node's vote in place of its class shares, of which it may have several sets.

        Ties go to the first.
        """
        sets = values.reshape(len(values), -1, self._n_outputs())
        if sets.shape[2] == 1:
            votes = sets > 0.5
        else:
            votes = sets.argmax(axis=2)[..., None] == range(sets.shape[2])
        return np.asarray(votes, np.float64).reshape(values.shape)


def squeeze(values: Array) -> Array:
    """Drop the last axis where there is one output."""
    return values[..., 0] if values.shape[-1] == 1 else values


def scaled_weights(weight: Array) -> Array:
    """The weights, scaled exactly so that the largest is about 1."""
    return np.asarray(np.ldexp(weight, 1 - math.frexp(weight.max())[1]))


def weighted_table(x: Columns, y: Array, weight: Array) -> tuple[Table, Array]:
    """The sorted table of the rows that have weight, and their mask."""
    weight = scaled_weights(weight)
    x = x[:, :]
    kept = weight > 0
    if not kept.all():
        x = x[:, kept]
        y = y[kept]
        weight = weight[kept]
    return sorted_table(np.require(x, np.float32, ["C", "W"]), y, weight), kept


def shares(amounts: Array) -> Array:
    """``amounts`` over their sum along the last axis; zeros where that is zero."""
    total = amounts.sum(axis=-1, keepdims=True)
    return np.asarray(amounts / np.where(total > 0, total, 1))


def _is_plain(array: Any, n_axes: int) -> bool:
    return (
        type(array) is np.ndarray
        and array.ndim == n_axes
        and array.size > 0
        and array.dtype.kind in "fiub"
    )


def _plain_columns(X: Any) -> Columns | None:
    """Give binned rows or a NumPy matrix as columns, and None for anything else.

    This spares scikit-learn's checks, which take as long as a small fit.
    """
    if isinstance(X, Binned):
        return X.T if len(X) else None
    return _as_columns(X) if _is_plain(X, 2) else None


def _as_columns(rows: Array) -> Array:
    if rows.size <= _COPIED_CELLS:
        return as_float32(rows.T)
    extremes = np.array([np.fmin.reduce(rows, axis=None), np.fmax.reduce(rows, axis=None)])
    as_float32(extremes)  # refuses infinity
    return np.asarray(rows).T


def _as_count(amount: Any, n_rows: int) -> int:
    return int(amount) if isinstance(amount, Integral) else math.ceil(amount * n_rows)


def _feature_count(max_features: Any, n_features: int) -> int:
    if max_features is None:
        return n_features
    if isinstance(max_features, str):
        return max(
            int(math.sqrt(n_features) if max_features == "sqrt" else math.log2(n_features)), 1
        )
    if isinstance(max_features, Integral):
        return min(int(max_features), n_features)
    return max(int(max_features * n_features), 1)
