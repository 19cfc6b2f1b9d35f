"""The cost of `study` beside a bare executor, on tasks of 100 ms. ``dask`` needs Dask."""

import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from harness import arguments, best_time, table

import frechetbayes as fb

WORKERS, TASKS = 4, 80


def task(setting: int, rng: np.random.Generator) -> dict[str, float]:
    """Sleeps, so that the figure does not depend on how many cores are free."""
    time.sleep(0.1)
    return {"value": rng.random()}


@contextmanager
def dask(workers: int) -> Iterator[Executor]:
    from distributed import Client

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=workers, threads_per_worker=1, **local) as client:
        yield client.get_executor()


def row(name: str, executor: Executor) -> list[object]:
    def bare() -> object:
        streams = np.random.default_rng().spawn(TASKS)
        return [
            job.result() for job in [executor.submit(task, *pair) for pair in enumerate(streams)]
        ]

    def stored() -> object:
        with tempfile.TemporaryDirectory() as folder:
            return fb.study(task, range(TASKS), executor=executor, path=Path(folder, "results"))

    runs = bare, lambda: fb.study(task, range(TASKS), executor=executor), stored
    seconds = [best_time(run, 3) for run in runs]
    return [name, *seconds, f"{max(seconds[1:]) / seconds[0] - 1:+.1%}"]


def rows(names: list[str]) -> Iterator[list[object]]:
    for name in names:
        with EXECUTORS[name](WORKERS) as executor:
            yield row(name, executor)


EXECUTORS = {"threads": ThreadPoolExecutor, "processes": ProcessPoolExecutor, "dask": dask}

if __name__ == "__main__":
    header = ["executor", "bare, s", "study, s", "study with a file, s", "worst overhead"]
    table(header, rows(arguments(__doc__, EXECUTORS).parts))
