"""The command line of a simulation whose tables are generators of rows."""

import argparse
import zlib

import numpy as np


def label(setting):
    size = "" if setting.n == 1000 else f"n = {setting.n}"
    return ", ".join(filter(None, [setting.name, setting.law, size, setting.design]))


def print_tables(description, generators, seed):
    tables = {table.__name__: table for table in generators}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("tables", nargs="*", default=tables, help=f"any of: {', '.join(tables)}")
    parser.add_argument("--seed", type=int, default=seed)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the numbers of runs")
    arguments = parser.parse_args()

    def run(study, setting, runs, *options):
        key = repr((getattr(setting, "__name__", setting), options))
        rng = np.random.default_rng([arguments.seed, zlib.crc32(key.encode())])
        return study(setting, round(runs * arguments.scale), rng, *options)

    for name in arguments.tables:
        print(f"\n{name}\n")
        for number, row in enumerate(tables[name](run)):
            cells = (f"{100 * cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row)
            print(f"| {' | '.join(cells)} |", flush=True)
            if number == 0:
                print("|---" * len(row) + "|")
