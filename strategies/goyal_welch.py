"""Do the classic predictors forecast the equity premium? python strategies/goyal_welch.py
PredictorData2021.xlsx

The workbook is Amit Goyal's, for Welch and Goyal (2008). Each model forecasts the next month's
excess return on the S&P 500 from 1965 to 2005, refitted every month on all months since December
1926. A year after the path ends the test there instead.
"""

import sys

import numpy as np
import pandas as pd

import quantbag as qb

if len(sys.argv) < 2:
    sys.exit("Name the workbook: python strategies/goyal_welch.py PredictorData2021.xlsx")
data = pd.read_excel(sys.argv[1], sheet_name="Monthly", engine="calamine")
data.index = pd.DatetimeIndex(
    pd.to_datetime(data["yyyymm"].astype(str), format="%Y%m") + pd.offsets.MonthEnd(0)
)
data = data.loc["1926" : sys.argv[2] if len(sys.argv) > 2 else "2005"].rename_axis("date")

premium = (1 + data["crsp_spvw"] - data["rfree"]).cumprod().rename("premium")
predictors = data[["bm", "tbl", "lty", "ntis", "ltr", "svar"]].assign(
    dp=np.log(data["d12"] / data["sp500"]),
    ep=np.log(data["e12"] / data["sp500"]),
    de=np.log(data["d12"] / data["e12"]),
    dy=np.log(data["d12"] / data["sp500"].shift()),
    tms=data["lty"] - data["tbl"],
    dfy=data["baa"] - data["aaa"],
    dfr=data["corpr"] - data["ltr"],
)
# As in the paper, inflation waits a month for its release, and the rest count as known at the
# month's end. Earnings were not: a study meant for trading would give them a lag too.
everything = [qb.Table(predictors, lag=0), qb.Table(data["infl"], lag="1 month")]
alone = {
    name: {"kind": "linear", "features": qb.Table(predictors[name], lag=0)}
    for name in ("dp", "ep", "bm", "tbl")
}

study = qb.Study(
    name="goyal_welch",
    models=alone | {"all_linear": "linear", "bagging": "bagging", "forest": "forest"},
    features=everything,
    lags=0,
    start="1926-12-01",
    min_train=len(data.loc["1926-12":"1964-11"]),
    refit_every=1,
    fill="same_close",  # The paper's timing, which cannot be traded.
    n_estimators=100,
    folds=0,
)
result = study.run(premium)
print("Out-of-sample R², against the mean so far")
print(result.summary["r2_oos"].dropna().map("{:+.3%}".format).to_string())
print(result.save("reports/goyal_welch"))
