"""Watching a model's rows as they come, with an alarm that is valid whenever one looks.

- `_scores` turns a batch into what can be won and lost on each row, within V's `_bounds`.
- `_bettor` stakes on those as the `_plan` says. Its wealth is the evidence, which `_trail` keeps.
- `_ledger` keeps the sums from which an alarm's `_finding` is read.

Each part of the state is immutable, and moves by operations that take one row after another, so
that neither a refused batch nor the cuts between batches leave a trace.
"""

from tcal.monitoring._finding import Finding
from tcal.monitoring._monitor import Monitor
from tcal.monitoring._watchlist import Labels, Watch, Watchlist

__all__ = ["Finding", "Labels", "Monitor", "Watch", "Watchlist"]
