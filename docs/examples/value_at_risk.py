"""Backtest three forecasts of the S&P 500's daily value at risk, day by day as a bank would.

The index's closing prices for 1999 to 2018 ship with Kevin Sheppard's `arch` package.
"""

import matplotlib.pyplot as plt
import numpy as np
from arch.data import sp500
from scipy.stats import norm

import tcal

LEVEL, WINDOW = 0.99, 1000

losses = -100 * np.log(sp500.load()["Adj Close"]).diff().dropna()
# Shifted by a day, so that each forecast knows only the days before its own.
volatility = np.sqrt((losses**2).ewm(alpha=0.06).mean()).shift()
forecasts = {
    "normal": volatility * norm.ppf(LEVEL),
    "historical": losses.rolling(WINDOW).quantile(LEVEL).shift(),
    "filtered": volatility * (losses / volatility).rolling(WINDOW).quantile(LEVEL).shift(),
}
days = forecasts["filtered"].dropna().index

_, panels = plt.subplots(1, 3, figsize=(12, 3.4), layout="constrained")
for (name, forecast), panel in zip(forecasts.items(), panels, strict=True):
    monitor = tcal.Monitor(f"quantile:{LEVEL}").update(losses[days], forecast[days])
    print(f"{name}: breached on {(losses > forecast)[days].mean():.2%} of {len(days):,} days")
    print(monitor)
    if monitor.finding:
        since, alarm = days[monitor.finding.since - 1], days[monitor.alarm - 1]
        print(f"The alarm came on {alarm:%d %B %Y}, for the days from {since:%d %B %Y}.")
    print()
    monitor.plot(panel).set(title=name, xlabel=f"trading days from {days[0]:%B %Y}")
plt.savefig("value_at_risk.png", dpi=80)
