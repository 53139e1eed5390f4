import pytest
from sklearn.linear_model import LogisticRegression

import quantbag as qb
from tests.studies import small_study
from tests.synthetic import random_prices


def from_text(folder, text, encoding="utf-8"):
    (folder / "mine.toml").write_bytes(text.encode(encoding))
    return qb.Study.from_file(folder / "mine.toml")


def test_a_file_as_people_type_it_equals_the_keywords(tmp_path):
    text = 'Tickers = "A"\r\nN-Estimators = 50\r\nfill = "Next Close"\r\n'
    text += 'start = "2020/1/2"\r\nend = 2021-01-01\r\n'
    text += 'prices = "p.csv"\r\nmodels = ["Forest"]\r\n[Costs]\r\ntrade_bps = "2.5"\r\n'
    assert from_text(tmp_path, text, "utf-8-sig") == qb.Study(
        name="mine",
        tickers=["A"],
        n_estimators=50,
        fill="next_close",
        start="2020-01-02",
        end="2021-01-01",
        prices=tmp_path / "p.csv",
        models=["forest"],
        costs=qb.Costs(trade_bps=2.5),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("n_estimater = 5", "unknown key 'n_estimater'. Did you mean 'n_estimators'"),
        ("[costs]\ntrade_bp = 5", "costs: unknown key 'trade_bp'. Did you mean 'trade_bps'"),
        ("[costs]\nlags = 5", r"costs: .*'lags'.* above the first \[table\]"),
        ("trade_bps = 5", r"'trade_bps'.* under \[costs\]"),
        ('models = ["forrest"]', r"models\[1\]: unknown model 'forrest'. Did you mean 'forest'"),
        ('models = ["forest", "forest"]', "the name 'forest' is taken"),
        ('models = ["forest", "stack"]', "two or more"),
        ('features = ["rsii"]', "Did you mean 'rsi'"),
        ('features = ["absent:f"]', "cannot import 'absent:f'"),
        ("horizon = 0", "horizon = 0: it should be greater than or equal to 1"),
        ("horizon = true", "horizon = true is not a number"),
        ("n_estimators = 10000000", "n_estimators = 10000000"),
        ('start = "01/02/2020"', "year first"),
        ("start = 2021-01-01\nend = 2020-01-01", "is after"),
        ("holdout = 30", "such as 0.3"),
        ("lags = 0", "no features"),
        ("cash = 1,5", "line 1.* in 'cash = 1,5'"),
        ("lags = 2\ncash =\xa05", r"line 2.*cash =\\xa05"),
    ],
)
def test_a_mistake_names_the_file_the_place_and_the_remedy(tmp_path, text, message):
    with pytest.raises(qb.QuantbagError, match=rf"mine\.toml.*{message}"):
        from_text(tmp_path, text)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"models": [{"kind": "forest", "max_dept": 3}]},
            "'forest': unknown parameter 'max_dept'. Did you mean",
        ),
        ({"models": [{"kind": "forest", "max_depth": -3}]}, "'forest' failed on T0.*max_depth.*-3"),
        ({"models": [LogisticRegression()]}, "needs target = 'direction'"),
        ({"min_train": 399}, "Too few bars.*399"),
        ({"lags": 399}, "the features use up 399"),
        ({"target": "over_median"}, "compares tickers"),
        ({"tickers": ["T9"]}, "No prices for T9"),
        ({"start": "2030-01-01"}, "no bars from 2030-01-01"),
    ],
)
def test_a_study_at_odds_with_its_prices_or_models_is_refused(settings, message):
    with pytest.raises(qb.QuantbagError, match=message):
        small_study(**settings).run(random_prices())


def test_a_file_reaches_its_own_feature_rule_and_models_by_import_path(tmp_path):
    (tmp_path / "beside.py").write_text(
        "def swing(prices):\n    return prices.high / prices.low\ndef half(signals):\n    return "
        "signals.eligible / 2\n"
    )
    text = """
        min_train = 300
        features = ["beside:swing"]
        positions.rule = "beside:half"
        models.ridge = { kind = "sklearn.linear_model:Ridge", alpha = [1, 10] }
        models.bagged.estimator = "sklearn.linear_model:Ridge"
        models.bagged.estimator__alpha = 3
        models.bagged.n_estimators = 4
    """
    result = from_text(tmp_path, text).run(random_prices())
    assert "swing" in set(result.importances["feature"])
    assert set(result.weights["weight"]) == {0.5}
    assert (
        qb.Study(**result.provenance["study"] | {"features": [], "positions": {}}).models
        == result.study.models
    )
