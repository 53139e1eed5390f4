"""A record keeps its first day's verdict only while the backtest that earned it stands.

Much can change that backtest and start no record: the cash, a table's rows, a file of forecasts, a
vendor's revisions or a new release's costs.
"""

from dataclasses import replace

import pandas as pd

from quantbag.evidence import Evidence, alpha
from quantbag.evidence.assessment import challenge_table
from quantbag.evidence.looks import LEVEL
from quantbag.evidence.verdict import MIN_BARS, p_digits
from quantbag.study.result.result import Result


def with_basis_checked(result: Result, had_edge: pd.Series, first_bar: pd.Timestamp) -> Evidence:
    """Today's evidence, with a failed challenge for each edge that the bars up to ``first_bar`` no
    longer show.

    No later bar is read, so this is no new look. Prices that have dropped their early bars cannot
    tell, and pass.
    """
    # A record that began under a seal was judged on the sealed bars alone.
    sealed_from = result.evidence.sealed_from
    start = sealed_from if sealed_from and sealed_from <= str(first_bar) else None
    rows = []
    for model, trial in result.backtest.trials.items():
        then = replace(trial, returns=trial.returns.loc[:first_bar].loc[start:])
        if not had_edge.get(model) or len(then.returns) < MIN_BARS:
            continue
        fit = alpha(then)
        if fit.p > LEVEL:
            doubt = (
                f"on today's data and settings, the bars up to {result.prices.stamp(first_bar)} "
                f"give an alpha of {fit.alpha:+.1%} a year, at p = {p_digits(fit.p)}"
            )
            rows.append(
                {"challenge": "changed backtest", "model": model, "passed": False, "doubt": doubt}
            )
    return replace(
        result.evidence, challenges=challenge_table([*result.challenges.to_dict("records"), *rows])
    )
