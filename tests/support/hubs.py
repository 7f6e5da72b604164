"""A small or a large forecast hub in the hubverse layout, from simulated counts."""

import numpy as np
import pandas as pd
from scipy import stats

LEVELS = np.array([0.01, 0.025, *np.arange(1, 20) / 20, 0.975, 0.99])


def write_hub(folder, models=3, rounds=4, places=3, levels=LEVELS, parquet=lambda model: False):
    """Model k's errors grow with k. Rounds are weekly, and look zero and one weeks ahead."""
    rng, weeks = (
        np.random.default_rng(0),
        pd.date_range("2024-01-06", periods=rounds + 1, freq="7D"),
    )
    locations = ["US", *(f"{k:02}" for k in range(1, places))]
    truth = pd.merge(
        pd.DataFrame({"target_end_date": weeks.date}),
        pd.DataFrame({"location": locations}),
        how="cross",
    ).assign(target="inc hosp")
    truth["observation"] = rng.poisson(100, len(truth))
    (folder / "target-data").mkdir(parents=True)
    truth.to_csv(folder / "target-data" / "time-series.csv", index=False)
    for model in range(models):
        (own := folder / "model-output" / f"team-m{model}").mkdir(parents=True)
        for week in range(rounds):
            tasks = truth[week * places : (week + 2) * places].drop(columns="observation")
            tasks = tasks.assign(
                reference_date=weeks[week].date(), horizon=np.repeat([0, 1], places)
            )
            centres = 100 + rng.normal(0, 3 + 6 * model / models, len(tasks))
            table = tasks.loc[tasks.index.repeat(len(levels))].assign(
                output_type="quantile",
                output_type_id=np.tile(levels, len(tasks)),
                value=(centres[:, None] + 11 * stats.norm.ppf(levels)).ravel().round(2),
            )
            name = f"{weeks[week].date()}-{own.name}"
            if parquet(model):
                table.to_parquet(own / f"{name}.parquet")
            else:
                table.to_csv(own / f"{name}.csv", index=False)
