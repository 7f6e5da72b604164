"""Run the benchmarks and print a Markdown table. Run nothing else meanwhile."""

import argparse
import importlib
from pathlib import Path

from harness import argsort_time, timed

SIZES = (100, 10_000, 100_000, 1_000_000)


def measure(case, n):
    """The table's cells for one case, and whether it meets its goal."""
    seconds, answer = timed(case.call)
    if not case.peers:
        unit, call = case.unit or ("argsorts", None)
        ratio = seconds / (timed(call)[0] if call else argsort_time(n))
        goal = "" if case.goal is None else f"≤ {case.goal:g}"
        return [duration(seconds), "", f"{ratio:,.1f} {unit}", goal], ratio <= (case.goal or ratio)
    times = {}
    for name, peer in case.peers.items():
        times[name], theirs = timed(peer)
        if case.check:
            case.check(answer, theirs)
    fastest = min(times, key=times.get)
    ratio, goal = times[fastest] / seconds, case.goal or (2 if n >= 10_000 else 1)
    peer = f"{fastest} {duration(times[fastest])}"
    return [duration(seconds), peer, f"{ratio:,.1f}×", f"≥ {goal:g}×"], ratio >= goal


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def main():
    topics = sorted(p.stem.removeprefix("bench_") for p in Path(__file__).parent.glob("bench_*.py"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*", default=topics, help=f"any of: {', '.join(topics)}")
    parser.add_argument("-n", type=int, action="append", help="number of rows; may be repeated")
    parser.add_argument("-k", default="", help="only cases whose name holds this text")
    arguments = parser.parse_args()
    print("| Case | n | tcal | Fastest peer | Ratio | Goal |\n|---|--:|--:|---|--:|---|")
    for topic in arguments.topics:
        module = importlib.import_module(f"bench_{topic}")
        for n in arguments.n or getattr(module, "SIZES", SIZES):
            for case in module.cases(n):
                if arguments.k in case.name:
                    cells, met = measure(case, n)
                    row = " | ".join([case.name, f"{n:,}", *cells])
                    print(f"| {row}{'' if met else ' **missed**'} |", flush=True)


if __name__ == "__main__":
    main()
