"""Weighted count models: doctor visits in the RAND Health Insurance Experiment.

Person-years with the same covariates form one cell, as in a rating table. The outcome is the
cell's visits a year and the weight its person-years. The data come with statsmodels.
"""

import matplotlib.pyplot as plt
from statsmodels.datasets import randhie

import tcal
from tcal.builtin import Linear

people = randhie.load_pandas().data
features = [name for name in people.columns if name != "mdvis"]
cells = people.groupby(features)["mdvis"].agg(visits="mean", years="size").reset_index()
train = cells.sample(frac=0.5, random_state=0)
test = cells.drop(train.index)

for name, columns in {"plan only": ["lncoins", "idp"], "plan and health": features}.items():
    fit = tcal.fit(Linear(link="log"), train[columns], train.visits, "poisson", weights=train.years)
    test[name] = fit.predict(test[columns])
test["10% loading"] = 1.1 * test["plan and health"]

models = ["plan only", "plan and health", "10% loading"]
# The cells are sorted by their covariates, and neighbours have correlated errors.
related = tcal.Serial()
result = tcal.compare("visits", models, "poisson", data=test, weights="years", dependence=related)
print(result)
print(tcal.report(result, title="Doctor visits a year", path="doctor_visits.html"))

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
result.plot(left).set_title("Why one model scores better")
curve = tcal.reliability(
    test.visits, test["plan and health"], "mean", weights=test.years, dependence=related
)
curve.plot(right).set_title("Is “plan and health” calibrated?")
figure.savefig("doctor_visits.png", dpi=90)
