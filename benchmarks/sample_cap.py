"""What the cap on each tree's sample costs in error, on real prices: the default forest, with and
without it.

python benchmarks/sample_cap.py [PRICES] [--quick]
"""

from pathlib import Path

from command_line import SHARED, parser_of
from market import market

import quantbag as qb

WIDE = SHARED / "wide" / "us_stocks_a.parquet"


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("prices", type=Path, nargs="?", default=WIDE)
    options = parser.parse_args()
    if options.quick:
        prices = market(n_tickers=2, n_bars=2300).head(1100)
    elif options.prices.exists():
        prices = qb.load_prices(options.prices)
    else:
        print(f"Skipped, as {options.prices} is absent.")
        return
    study = qb.Study(
        models={"capped": "forest", "every row": {"kind": "forest", "max_samples": 1.0}},
        features=["alpha158"],
        lags=0,
        target="rank",
        pooled=True,
        n_estimators=2 if options.quick else 100,
        holdout="2020-01-01",
        folds=0,
    )
    result = study.run(prices, workspace=None)
    print(result.prices, f"{result.prices.close.loc[:'2019'].count().sum():,} bars to train on")
    print(
        result.summary.loc[result.models, ["mse", "r2_oos", "rank_ic"]].to_string(
            float_format="{:.6f}".format
        )
    )
    print(result.evidence.pairs.to_string(), result.tuning.to_string(), sep="\n")


if __name__ == "__main__":
    main()
