"""Timing side by side. Each bench_*.py file has a `cases(n)` that yields `Case`s of n rows."""

import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Case:
    """One call of tcal, beside its peers or, without any, in units of one `np.argsort` of n floats.

    `goal` is the least speed-up over the fastest peer, or the most argsorts. `check` receives
    tcal's answer and a peer's, and raises if tcal's is worse or different.
    """

    name: str
    call: Callable[[], object]
    peers: Mapping[str, Callable[[], object]] = field(default_factory=dict)
    goal: float | None = None
    check: Callable[[object, object], None] | None = None
    unit: tuple[str, Callable[[], object]] | None = None
    """A name and a call that take the place of the argsort."""


def timed(call, budget=0.4):
    """The best time of as many runs as fit the budget, and the answer. Slow calls run once."""
    best, spent, runs = np.inf, 0.0, 0
    while spent < budget or (runs < 3 and spent < 8 * budget):
        start = time.perf_counter()
        answer = call()
        elapsed = time.perf_counter() - start
        best, spent, runs = min(best, elapsed), spent + elapsed, runs + 1
    return best, answer


def argsort_time(n):
    values = np.random.default_rng(0).normal(size=n)
    return timed(lambda: np.argsort(values), budget=0.1)[0]


@contextmanager
def waiting_r(program, data):
    """A call that fits in a waiting R, so that starting R and reading the data are not timed."""
    with tempfile.TemporaryDirectory() as folder:
        path, script = Path(folder, "data"), Path(folder, "fit.R")
        data.tofile(path)
        script.write_text(program.format(path=path.as_posix(), n=len(data), width=data.shape[1]))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(["Rscript", script], **pipes) as r:

            def call():
                print(file=r.stdin, flush=True)
                return np.array(r.stdout.readline().split(), dtype=float)

            yield call if r.stdout.readline() else None
