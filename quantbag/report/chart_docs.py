"""The parts of the charts' docstrings that they share: what each parameter means, and a study to
draw.
"""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

Chart = TypeVar("Chart", bound=Callable[..., Any])

PARAMETERS = {
    "result": "What a study found, fresh or loaded.",
    "ax": "The matplotlib axes to draw on; by default those of a new figure.",
    "model": "A model's name; by default the one that the verdict speaks of.",
    "ticker": "Which ticker, where there are several.",
    "rows": '``"test"`` or ``"train"``.',
    "method": '``"permutation"``, ``"cluster"``, ``"impurity"`` or ``"splits"``.',
    "feature": "A column of ``result.features``.",
    "parameter": "One that ``result.tuning`` lists.",
    "most": "The most tickers to show.",
    "n": "The number of quantiles.",
    "forward": "The ``forward`` of ``Study.update``.",
}

_RUN = ">>> result = study.run(qb.sample_prices().head(1000), workspace=None)"
_FOREST = 'models=["forest"], n_estimators=10, curve_estimators=10, folds=2'
_CLOSES = """\
>>> close = qb.sample_prices().close["NASDAQ"]
>>> echoes = {f"ECHO{n}": close.shift(50 * n) for n in range(1, 6)}
>>> closes = close.to_frame().assign(**echoes).dropna().head(300)"""
_RANKED = '>>> result = qb.Study(models=["reversal"]{}).run(closes, workspace=None)'

RULE = f'>>> study = qb.Study(models=["momentum"])\n{_RUN}'
TREES = f">>> study = qb.Study({_FOREST})\n{_RUN}"
DIRECTION = f'>>> study = qb.Study({_FOREST}, target="direction")\n{_RUN}'
LARGE = f'>>> study = qb.Study(models=["momentum"], cash=1e11)\n{_RUN}'
STRESSED = """\
>>> study = qb.Study(models=["momentum"])
>>> result = study.stress(qb.sample_prices().head(600), shuffles=3, workspace=None)"""
FORWARD = """\
>>> study = qb.Study(name="nightly", models=["momentum"])
>>> for n_bars in (600, 610):
...     step = study.update(qb.sample_prices().head(n_bars))
>>> result = step.result"""
PANEL = f"{_CLOSES}\n" + _RANKED.format("")
GROUPS = f"{_CLOSES}\n" + _RANKED.format(', groups=dict(zip(closes, "aaabbb"))')
FACTORS = f"{_CLOSES}\n" + _RANKED.format(', factors=closes[["NASDAQ"]].pct_change()')


def described(study: str, keywords: str = "") -> Callable[[Chart], Chart]:
    """Complete a chart's docstring.

    ``study`` is code that makes a ``result``, and ``keywords`` are the call's.
    """

    def complete(chart: Chart) -> Chart:
        parameters = "\n".join(
            f"{name}\n    {PARAMETERS[name]}" for name in inspect.signature(chart).parameters
        )
        call = f">>> ax = charts.{chart.__name__}(result{keywords and ', '}{keywords})"
        example = (
            f">>> import quantbag as qb\n>>> from quantbag.report import charts\n{study}\n{call}"
        )
        sections = {"Parameters": parameters, "Returns": "The axes.", "Examples": example}
        titled = (f"{title}\n{'-' * len(title)}\n{text}" for title, text in sections.items())
        chart.__doc__ = "\n\n".join([inspect.getdoc(chart) or "", *titled])
        return chart

    return complete
