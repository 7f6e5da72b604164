"""Quantile forecasts of a time series: Pacific sea temperature, three months ahead.

The data are NOAA's monthly means for the Niño 1+2 region, 1950 to 2010, and come with statsmodels.
The models learn from the years before 1975 and forecast the rest.
"""

import numpy as np
import pandas as pd
from statsmodels.datasets import elnino

import tcal

by_year = elnino.load_pandas().data.set_index("YEAR")
normal = by_year.loc[:1974].mean()
anomaly = (by_year - normal).to_numpy().ravel()
years = by_year.index.repeat(12)

past, future = anomaly[:-3], anomaly[3:]
train = years[3:] < 1975
y, x = future[~train], past[~train]

pieces = []
for level in (0.1, 0.25, 0.5, 0.75, 0.9):
    spec = f"quantile:{level}"
    forecasts = {
        "climatology": tcal.evaluate(future[train], spec).lower,
        "persistence": x + tcal.evaluate((future - past)[train], spec).lower,
        "regression": tcal.fit("linear", past[train], future[train], spec).predict(x),
    }
    pieces.append(pd.DataFrame({"month": np.arange(len(y)), "level": level, "y": y, **forecasts}))
table = pd.concat(pieces, ignore_index=True)

columns = {"data": table, "level": "level", "target": "month"}
naive = tcal.compare("y", list(forecasts), "quantile", **columns)
print("Serial correlation in V:", {m: round(r, 2) for m, r in naive.serial_correlation.items()})

result = tcal.compare("y", list(forecasts), "quantile", **columns, dependence=tcal.Serial())
print(result.across_levels())
print(result.where(level=0.9))
print(tcal.report(result, title="Sea temperature", path="sea_temperature.html"))
