"""Daily steps of a study whose table grows, whose members change and whose positions have stops."""

import numpy as np
import pandas as pd

import quantbag as qb
from quantbag import clock, report
from quantbag.live.audit import audit
from quantbag.market.listings import NEW_YORK
from tests.scheduled import daily_bars, save_briefly

HISTORY = 70
STUDY = """\
prices = "prices"
universe = "members.csv"
features = [{table = "earnings.csv", known_at = "reported"}]
models = {forest = {n_estimators = 5, min_samples_leaf = 0.1}}
pooled = true
lags = 2
min_train = 40
refit_every = 25
folds = 0
jobs = 1
read = {timezone = "America/New_York"}
positions.rule = "top_k"
positions.k = 1
positions.rebalance_every = 2
positions.exits = {stop_loss = 0.004, take_profit = 0.01}
"""


class World:
    """Three tickers at first.

    DDD lists and joins a third of the way in, and BBB leaves at half and returns later.
    """

    def __init__(self, n_steps):
        self.bars = {
            name * 3: daily_bars(HISTORY + n_steps, seed) for seed, name in enumerate("ABCD")
        }
        days = self.days = self.bars["AAA"].index
        joins, leaves, returns = (days[HISTORY + n_steps * share // 6] for share in (2, 3, 5))
        self.bars["DDD"] = self.bars["DDD"][joins:]
        spells = [("AAA", days[0], None), ("BBB", days[0], leaves), ("CCC", days[0], None)]
        spells += [("DDD", joins, None), ("BBB", returns, None)]
        self.members = pd.DataFrame(spells, columns=["ticker", "start", "end"])
        rows = [
            (ticker, day, day + pd.Timedelta(days=2, hours=17))
            for ticker in self.bars
            for day in days[:-2:5]
        ]
        self.earnings = pd.DataFrame(rows, columns=["ticker", "date", "reported"])
        self.earnings["eps"] = np.random.default_rng(0).normal(size=len(rows)).round(3)

    def write(self, root, now):
        """The files as they stand at ``now``, in New York."""
        (root / "prices").mkdir(parents=True, exist_ok=True)
        for ticker, bars in self.bars.items():
            if len(bars[:now]):
                bars[:now].to_csv(root / "prices" / f"{ticker}.csv")
        members = self.members[self.members["start"] <= now]
        members.assign(end=members["end"].where(members["end"] <= now)).to_csv(
            root / "members.csv", index=False
        )
        self.earnings[self.earnings["reported"] <= now].to_csv(root / "earnings.csv", index=False)
        (root / "study.toml").write_text(STUDY)
        return qb.Study.from_file(root / "study.toml")


def simulate_steps(patch, root, n_steps):
    """Take the steps, and check the record against one run with no cached fit.

    Returns the last step.
    """
    world = World(n_steps)
    patch.setattr(report, "save", lambda result, folder, **_: save_briefly(result, folder))
    for day in world.days[HISTORY:]:
        evening = day + pd.Timedelta(hours=18)
        patch.setattr(clock, "now", lambda: evening.tz_localize(NEW_YORK).tz_convert("UTC"))  # noqa: B023
        study = world.write(root, evening)
        step = study.update(workspace=root)
        assert step.published, day

    forward, batch = step.forward, study.replace(cache_mb=0).run(workspace=None)
    assert set(forward.signals["record"]) == {1}
    assert (len(forward.missed), len(forward.late), len(forward.revisions)) == (0, 0, 0)
    assert [(each.files, each.faults) for each in audit(root)] == [(n_steps, [])]
    for table in ("predictions", "weights", "equity"):
        pd.testing.assert_frame_equal(
            getattr(step.result, table), getattr(batch, table), check_exact=True
        )
    first = world.days[HISTORY]
    for table, column in ((batch.predictions, "forecast"), (batch.weights, "weight")):
        published, whole = (
            each.set_index(["time", "ticker"])[column].dropna() for each in (forward.signals, table)
        )
        published, whole = published.sort_index()[first:], whole.sort_index()[first:]
        assert published.to_dict().items() <= whole.to_dict().items()
        assert not whole.drop(
            published.index
        ).any()  # A ticker has weights of 0 from before it was known of.
    weights = batch.weights.pivot(index="time", columns="ticker", values="weight").reindex(
        world.days[HISTORY:]
    )
    book = qb.simulate(batch.prices, weights, exits=study.positions.exits)
    np.testing.assert_allclose(
        forward.pnl["forward"], book.equity / study.cash - 1, rtol=0, atol=1e-12
    )
    assert "stop_loss" in set(forward.books["forest"].trades["reason"])
    return step
