"""How often a table is refused for a summary row, with none and with each kind."""

import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parent.parent / "support"))
from summary_tables import LAWS, observations, refusal, with_summaries

SIZES = (4, 12, 100)
LAYOUTS = ["none", "total", "total first", "average, total", "subtotals", "average", "subaverages"]


def rate(path, layout, n, labelled, repeats):
    rng, refused = np.random.default_rng(n), 0
    for law in LAWS * repeats:
        values, digits = observations(rng, law, n)
        refused += bool(refusal(path, with_summaries(values, layout)[0], digits, labelled))
    return f"{refused / (repeats * len(LAWS)):.1%}"


if __name__ == "__main__":
    repeats = int(sys.argv[1]) if sys.argv[1:] else 100
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for layout in LAYOUTS:
            rates = (rate(path, layout, n, label, repeats) for label in (1, 0) for n in SIZES)
            print("", layout, *rates, "", sep=" | ", flush=True)
