"""What the benchmarks share: clocks, real data, and Markdown tables."""

import argparse
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np


def best_time(work: Callable[[], object], repeats: int = 5, *, cpu: bool = False) -> float:
    """The least wall time (or CPU time over all threads) of ``repeats`` calls, in seconds."""
    return min(timed(work, cpu=cpu)[1] for _ in range(repeats))


def timed(work: Callable[[], Any], *, cpu: bool = False) -> tuple[Any, float]:
    """The result of one call, and the seconds that it took."""
    clock = time.process_time if cpu else time.perf_counter
    start = clock()
    result = work()
    return result, clock() - start


def arguments(description: str | None, parts: Iterable[str] = ()) -> argparse.Namespace:
    """The command line: ``parts`` names what to run (all by default), ``data`` is a folder."""
    known = list(parts)
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", default=known, help=f"any of: {', '.join(known)}")
    parser.add_argument("--data", type=Path, help="a folder of two-column CSV files with headers")
    parsed = parser.parse_args()
    if unknown := set(parsed.parts) - set(known):
        parser.error(f"unknown parts: {', '.join(sorted(unknown))}")
    return parsed


def data_sets(folder: Path | None) -> dict[str, np.ndarray]:
    """The (n, 2) array of each CSV file in ``folder``, by name; nothing without a folder."""
    paths = sorted(folder.glob("*.csv")) if folder else []
    return {path.stem: np.loadtxt(path, delimiter=",", skiprows=1) for path in paths}


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is ready."""
    print("\n| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        cells = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)
