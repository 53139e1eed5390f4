"""What the cap on each tree's sample costs in error, on real prices: the default forest, with and
without it.

python benchmarks/sample_cap.py [PRICES]
"""

import sys
from pathlib import Path

import quantbag as qb

WIDE = Path(__file__).resolve().parents[2] / "shared" / "data" / "wide" / "us_stocks_a.parquet"


def main() -> None:
    study = qb.Study(
        models={"capped": "forest", "every row": {"kind": "forest", "max_samples": 1.0}},
        features=["alpha158"],
        lags=0,
        target="rank",
        pooled=True,
        n_estimators=100,
        holdout="2020-01-01",
        folds=0,
    )
    result = study.run(qb.load_prices(sys.argv[1] if sys.argv[1:] else WIDE), workspace=None)
    print(result.prices, f"{result.prices.close.loc[:'2019'].count().sum():,} bars to train on")
    print(
        result.summary.loc[result.models, ["mse", "r2_oos", "rank_ic"]].to_string(
            float_format="{:.6f}".format
        )
    )
    print(result.evidence.pairs.to_string(), result.tuning.to_string(), sep="\n")


if __name__ == "__main__":
    main()
