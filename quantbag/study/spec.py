"""Every setting of a study, as keywords or as a TOML file."""

import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pandas as pd
from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeInt,
    field_validator,
    model_validator,
)

from quantbag import timing
from quantbag.errors import StudyError
from quantbag.forecast import (
    Exposure,
    Feature,
    Forecasts,
    Model,
    Target,
    Weight,
    label_kind,
    units_named,
)
from quantbag.forecast.labels.targets import SIDE, Side
from quantbag.market import Groups, ReadOptions, Table, Universe
from quantbag.market.point_in_time.source import AnySource
from quantbag.portfolio import Costs, Positions
from quantbag.settings import BarCount, Settings, as_list, plain, study_folder
from quantbag.storage import user_path
from quantbag.study.fields import (
    Benchmark,
    Currency,
    Date,
    ExchangeRates,
    Factors,
    Features,
    Lags,
    Members,
    Names,
    PriceSources,
    ShareOrDate,
    Tables,
)
from quantbag.study.toml import read_toml

BENCHMARK = "buy_and_hold"
VOLATILITY_TARGET = 0.1
"""What forecasts of volatility size a book to, where its positions have no other use for them."""


class Spec(Settings):
    """Every setting of a study. ``Study`` adds the ways to run it."""

    name: Annotated[str, Field(min_length=1)] = "study"
    """The report's title and folder. A study file's default is its own name."""

    prices: PriceSources = ()
    """Price files or folders, relative to a study file; or your function that returns the bars."""
    tickers: Names = ()
    """What to trade.

    Without `prices` they come from Yahoo; with it, the default is every ticker in the files.
    """
    exclude: Names = ()
    """Tickers that are loaded but not traded."""
    benchmark: Benchmark = None
    """A ticker to show as buy-and-hold, or weights by ticker that are restored each month.

    Unset, equal stakes. The verdict never uses it.
    """
    start: Date | None = None
    """The first date, inclusive."""
    end: Date | None = None
    """The last date, inclusive."""
    interval: str = "1d"
    """The bar length asked of Yahoo."""
    read: ReadOptions = ReadOptions()
    """Options for reading price files."""
    tables: Tables = ()
    """Outside data that your own functions find in ``prices.tables``, and that are not features."""
    universe: Annotated[Universe | None, BeforeValidator(Universe.of)] = None
    """The tickers that count on each date: spells, a mask or a screen."""
    groups: Annotated[Groups | None, BeforeValidator(Groups.of)] = None
    """Each ticker's sector or other group."""

    lags: Lags = 5
    """How many lagged returns are features."""
    volume_lags: Lags = 0
    """How many lagged changes of volume are features."""
    features: Features = ()
    """Further features, built in or your own."""
    target: Target = "return"
    """What the models predict. In a universe or on 20 tickers or more, `rank` is the default."""
    horizon: BarCount = 1
    """Bars from a label's entry fill to its exit fill. A target that has its own gives it."""
    label_currency: Literal["account", "local"] = "account"
    """Whether labels are returns in the account's currency, or in each ticker's own."""
    sample_weight: Annotated[tuple[Weight, ...], BeforeValidator(as_list)] = ()
    """How much each training row counts. Several are multiplied.

    Unset, the default trees weigh returns by `volatility`; `equal` turns that off.
    """
    fill: timing.Fill = "next_open"
    """Where a decision fills. `same_close` cannot be traded, and never gives an edge."""

    models: Annotated[tuple[Model, ...], Field(min_length=1, validate_default=True)] = (
        "bagging",  # type: ignore[assignment]
        "forest",
        "adaboost",
    )
    """The models to compare: a list, or a table by name."""
    n_estimators: Members | Literal["auto"] | Annotated[list[Members], Field(min_length=1)] = 300
    """Members of each ensemble that forecasts. A list or `auto` is tuned."""
    pooled: bool = False
    """One model across all tickers, in place of one each. That is the default where `rank` is."""
    seed: NonNegativeInt = 0
    """With the model and the refit date, it seeds each fit."""

    min_train: Annotated[int, Field(ge=20)] = 756
    """Bars before the first forecast. For weekly bars the default is 156, and for monthly 60."""
    refit_every: BarCount = 63
    """Bars between refits. For weekly bars the default is 13, and for monthly 12."""
    window: Annotated[int, Field(ge=20)] | None = None
    """Train on this many of the latest bars, in place of all so far."""
    holdout: ShareOrDate | None = None
    """One fit in place of the walk: the date on which testing starts, or the share held out."""
    adaptive_defaults: bool = True
    """Whether `min_train`, `refit_every`, default windows, `pooled` and `target` follow the data.

    If not, they are those for a few tickers' daily bars.
    """
    folds: NonNegativeInt = 5
    """Folds of the curves of error against ensemble size; 0 skips them."""
    curve_estimators: Members = 1000
    """The largest ensemble on the curves, and the largest that `auto` tries."""

    neutralise: Annotated[tuple[Exposure, ...], BeforeValidator(as_list)] = ()
    """What is regressed out of each date's forecasts: `group`, or features."""
    positions: Positions = Positions()
    """How forecasts become weights."""
    volatility_model: Model | None = None
    """A model of volatility, or forecasts of it, to size positions in place of the trailing one."""
    costs: Costs = Costs()
    """What trading, shorting and borrowing cost."""
    cash: Annotated[float, Field(gt=0)] = 100_000
    """The starting capital."""
    currency: Currency | None = None
    """The account's currency, such as "USD". Prices in several currencies need one."""
    fx: ExchangeRates = None
    """Exchange rates, in columns or files named as pairs, such as EURUSD; or "yahoo", which is the
    default for Yahoo's prices. "none" takes every price for the account's own money.
    """
    interest_rates: AnySource | None = None
    """Yearly rates by currency, as numbers or by date. A currency pair earns their difference."""
    factors: Factors = None
    """Factors' returns by date, such as a file of Kenneth French's.

    An edge must then be alpha over them too.
    """
    learn_from_doubts: bool = False
    """Whether models learn from labels that span a move which may be a fault in the data."""
    vouch: Names = ()
    """Columns or models that you know to hold no hindsight, and challenges that do not apply."""

    jobs: int | None = None
    """Threads that fit at once; all cores by default. It never changes a result."""
    scheduler: str | None = None
    """The address of a Dask scheduler whose workers do the fits."""
    cache_mb: NonNegativeInt = 1000
    """The size bound of the workspace's fit cache; 0 leaves it unused."""
    memory_gb: Annotated[float, Field(gt=0, le=1e6)] | None = None
    """The memory that the study may plan on, beyond its prices; by default what is free.

    It never changes a result.
    """
    save_as: Annotated[Literal["csv", "parquet"], BeforeValidator(plain)] = "csv"
    """The format of the saved tables that have a row for each ticker and bar."""

    @model_validator(mode="before")
    @classmethod
    def _pooled_in_a_universe(cls, typed: Any) -> Any:
        """Pool by default in a universe, where a new member has no rows to learn from."""
        if not isinstance(typed, Mapping):
            return typed
        keys = {plain(key): value for key, value in typed.items()}
        if keys.get("universe") is not None and "pooled" not in keys:
            return {**typed, "pooled": True}
        return typed

    @field_validator("models", mode="before")
    @classmethod
    def _named_models(cls, typed: Any) -> Any:
        """List the models, from one, a list, or a table of them by name."""
        if isinstance(typed, pd.DataFrame):
            return [typed]
        if not isinstance(typed, Mapping) or "kind" in typed:
            return as_list(typed)
        models = []
        for name, model in typed.items():
            table = model if isinstance(model, Mapping) else {"kind": model}
            models.append({"name": name, **table})
        return models

    @field_validator("volatility_model", mode="before")
    @classmethod
    def _forecasts_of_volatility(cls, typed: Any) -> Any:
        """Accept another study's result, a table or a file as forecasts of volatility."""
        if hasattr(typed, "provenance"):  # another study's result
            units = [units_named(name) for name in typed.provenance["units"].values()]
            if len(units) != 1 or not units[0].is_risk:
                raise ValueError(
                    f"the result of {typed.name} is not of one model of volatility. Give that "
                    "study target = 'volatility', and of several models name one: "
                    "qb.Forecasts(result.predictions, model=...)."
                )
            return Forecasts(typed.predictions)
        if isinstance(typed, pd.DataFrame | pd.Series | os.PathLike):
            return Forecasts(typed)
        return typed

    @model_validator(mode="after")
    def _as_the_target_says(self) -> Self:
        """Take the target's horizon, and add its formula as one more model.

        Neither counts as set, so they follow a change of target.
        """
        horizon = getattr(self.target, "horizon", None)
        if horizon:
            if "horizon" in self.model_fields_set and self.horizon != horizon:
                raise ValueError(
                    f"horizon = {self.horizon}, and the target's is {horizon}. Give only one."
                )
            vars(self)["horizon"] = horizon
        models = [model for model in self.models if not isinstance(model, Side)]
        side = getattr(self.target, "side", None)
        if side:
            named = next((model for model in models if model.name == SIDE), None)
            if named and not named.unfitted:
                raise ValueError(
                    f"models: the name {SIDE!r} is that of the target's formula. Choose another."
                )
            models = [*(model for model in models if model is not named), side]
        vars(self)["models"] = tuple(models)
        return self

    @model_validator(mode="after")
    def _suits_the_target(self) -> Self:
        label = label_kind(self.target)
        for model in self.models:
            if model.preset and model.preset.needs_duration and not label.is_duration:
                raise ValueError(
                    f"{model.kind} forecasts the time to a barrier. "
                    'Set target = TripleBarrier(predict="time").'
                )
        fitted = [model.positions or self.positions for model in self.models if model.is_fitted]
        if label.exits and any(positions.exits for positions in fitted):
            raise ValueError(
                "a triple barrier's trades exit at its own barriers. Remove exits from the "
                "positions."
            )
        if self.volatility_model and (label.units.is_risk or self.volatility_model.combines):
            raise ValueError(
                "volatility_model is one model, which sizes a study of another target. Remove it."
            )
        if not label.units.gives_returns:
            for positions in fitted:
                if not (positions.kind.any_scale or not positions.kind.needs_returns):
                    raise ValueError(
                        f"rule = {positions.rule!r} needs expected returns, and this target gives "
                        "none. Use top_k or a rule of your own; or, if your label is a return, "
                        "Label(function, returns=True)."
                    )
        return self

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        names = Counter([BENCHMARK, *(model.name for model in self.models)])
        name, count = names.most_common(1)[0]
        if count > 1:
            raise ValueError(
                f"models: the name {name!r} is taken. Give each model a name of its own."
            )
        for model in self.models:
            if model.combines:
                self.members_of(model)
            has_rule = model.positions and model.positions.rule not in ("default", "weights")
            if model.blends and has_rule:
                raise ValueError(
                    f"model {model.name!r} is a blend, whose members have the rules. Remove its "
                    "own rule."
                )
        featureless = any(model.is_fitted and not self.features_of(model) for model in self.models)
        if featureless and not label_kind(self.target).has_features:
            raise ValueError("there are no features. Set lags above 0, or list some features.")
        if self.start and self.end and self.start[:10] > self.end[:10]:
            raise ValueError(f"start = {self.start} is after end = {self.end}. Swap them.")
        if self.jobs == 0:
            raise ValueError("jobs = 0 would do no work. Give 1 or more, or -1 for all cores.")
        if self.holdout and self.refit_every != Spec.model_fields["refit_every"].default:
            raise ValueError(
                "a holdout is fitted once, so refit_every does not apply. Remove one of them."
            )
        return self

    def positions_of(self, model: Model) -> Positions:
        """A model's positions, with the defaults that follow from the horizon and the target.

        :meta private:
        """
        if model.blends:
            return (model.positions or Positions()).replace(rule="weights")
        unfitted = model.unfitted
        gives_scores = unfitted is not None and not unfitted.returns
        label = label_kind(self.target)
        relative = label.relative and not gives_scores
        positions = model.positions or self.positions
        sized = self.volatility_model or (label.units.is_risk and not unfitted)
        uses_volatility = (
            positions.volatility_target
            or positions.weighting != "equal"
            or positions.kind.optimises
        )
        if sized and not uses_volatility:
            positions = positions.replace(volatility_target=VOLATILITY_TARGET)
        bets = isinstance(model, Side) or not unfitted
        if label.exits and bets:
            # A trade may end on any bar, and the next begin.
            return positions.replace(exits=label.exits(self.target, self.horizon)).in_study(
                1, relative
            )
        if gives_scores and not positions.kind.any_scale:
            # A formula of positions times its own trades, and a signal may last one bar.
            return positions.in_study(1, relative)
        return positions.in_study(self.horizon, relative)

    def features_of(self, model: Model) -> tuple[Feature, ...]:
        """A model's own features, or else the study's lags and features.

        :meta private:
        """
        counts = {"lag": self.lags, "volume_lag": self.volume_lags}
        lagged = [
            Feature(kind=kind, windows=tuple(range(1, count + 1)))
            for kind, count in counts.items()
            if count
        ]
        return model.features or (*lagged, *self.features)

    @property
    def _all_features(self) -> tuple[Feature, ...]:
        models = filter(None, [*self.models, self.volatility_model])
        of_models = [feature for model in models for feature in model.features]
        exposures = [exposure for exposure in self.neutralise if isinstance(exposure, Feature)]
        return (*self.features, *of_models, *exposures)

    @property
    def benchmark_weights(self) -> dict[str, float]:
        """The benchmark by ticker; empty if none is named.

        :meta private:
        """
        if isinstance(self.benchmark, str) and self.benchmark:
            return {self.benchmark: 1.0}
        return dict(self.benchmark or {})

    @property
    def follows_benchmark(self) -> bool:
        """Whether a limit on active weight makes the benchmark part of the strategy.

        :meta private:
        """
        return any((model.positions or self.positions).max_active_weight for model in self.models)

    @property
    def other_series(self) -> list[str]:
        """The tickers that features read.

        :meta private:
        """
        tickers = [feature.ticker for feature in self._all_features if feature.ticker]
        return list(dict.fromkeys(tickers))

    @property
    def all_tables(self) -> list[Table]:
        """The outside tables: those under ``tables``, then those that are features.

        :meta private:
        """
        return [*self.tables, *(feature.table for feature in self._all_features if feature.table)]

    def members_of(self, combination: Model) -> list[Model]:
        """The models that a combination names, or else every fitted model.

        :meta private:
        """
        others = {
            model.name: model for model in self.models if not (model.combines or model.blends)
        }
        fitted = [name for name, model in others.items() if model.is_fitted]
        names = as_list(combination.params.get("members", fitted))
        if len(names) < 2 or not all(isinstance(name, str) and name in others for name in names):
            raise ValueError(
                f"model {combination.name!r} must combine two or more of {list(others)}, not "
                f"{names}."
            )
        return [others[name] for name in names]

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Self:
        """Read a TOML study. Its paths and its own modules are found relative to the file.

        Parameters
        ----------
        path
            The file. Reading it imports the modules that it names, so read only files that you
            trust.

        Returns
        -------
        The study, named after the file unless it has a ``name``.

        Examples
        --------
        >>> from pathlib import Path
        >>> import quantbag as qb
        >>> _ = Path("weekly.toml").write_text("horizon = 5")
        >>> study = qb.Study.from_file("weekly.toml")
        >>> study.name, study.horizon
        ('weekly', 5)
        """
        file = user_path(path)
        table = read_toml(file)
        if not any(plain(key) == "name" for key in table):
            table["name"] = file.stem
        folder = file.absolute().parent
        token = study_folder.set(folder)
        try:
            spec = cls(**table)
            if any(map(callable, spec.prices)):
                return spec
            paths = [source for source in spec.prices if isinstance(source, Path)]
            return spec.replace(prices=[folder / user_path(path) for path in paths])
        except StudyError as error:
            raise StudyError(f"{file}: {error}") from None
        finally:
            study_folder.reset(token)
