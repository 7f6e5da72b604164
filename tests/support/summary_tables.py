"""Tables as spreadsheets hold them, with and without summary rows."""

import numpy as np

from tcal import InputError
from tcal.cli._reading import Reading, read_columns


def observations(rng, law, n):
    """Outcomes and two predictions, unrounded, and the digits that a sheet would show."""
    noise = rng.normal(size=(n, 3))
    if law == "sales":
        return rng.uniform(50, 500, (n, 1)) * np.exp(0.2 * noise), 0
    if law == "centred":
        return rng.normal(size=(n, 1)) + 0.5 * noise, 2
    if law == "skewed":
        return rng.lognormal(1, 1.5, (n, 1)) * np.exp(0.2 * noise), 1
    means = rng.uniform(0.05, 0.9, (n, 1)) * np.exp(0.03 * noise)
    means[:, 0] = rng.poisson(means[:, 0]) if law == "counts" else rng.random(n) < means[:, 0]
    return means, 2


LAWS = ["sales", "centred", "skewed", "counts", "events"]


def with_summaries(values, layout):
    """Labelled rows, and the lines of the summaries."""
    rows = [(f"shop {k}", row, False) for k, row in enumerate(values)]
    total, average = ("Total", values.sum(0), True), ("Average", values.mean(0), True)
    if layout.startswith("sub"):
        grouped, size = [], max(len(rows) // 3, 2)
        for k in range(0, len(rows), size):
            part = values[k : k + size]
            label, numbers = ("Total", part.sum(0)) if "tot" in layout else ("Avg", part.mean(0))
            grouped += [*rows[k : k + size], (f"Region {k} {label}", numbers, True)]
        rows = grouped
    else:
        rows = {
            "none": rows,
            "total": [*rows, total],
            "total first": [total, *rows],
            "total, average": [*rows, total, average],
            "average, total": [*rows, average, total],
            "average": [*rows, average],
        }[layout]
    return [row[:2] for row in rows], [k + 2 for k, row in enumerate(rows) if row[2]]


def refusal(path, rows, digits, labelled=True, **options):
    """The message with which the table is refused, or None."""
    lines = [
        f"{label}," * labelled + ",".join(f"{value:.{digits}f}" for value in numbers)
        for label, numbers in rows
    ]
    path.write_text("\n".join(["name," * labelled + "y,a,b", *lines]), "utf-8")
    try:
        read_columns(str(path), Reading(**options), judged=["y", "a", "b"])
    except InputError as error:
        return str(error)
    return None
