"""Simulation studies on any executor, with seeds that do not depend on order or worker."""

import dataclasses
import hashlib
import os
import traceback
import uuid
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor, Future
from contextlib import nullcontext
from queue import SimpleQueue
from typing import Any, NamedTuple

import numpy as np

from .._types import Seed
from ..data.numbers import DEFAULT_THREADS, generator, integer
from ..inference.mcmc import progress_bar
from ..warnings import warn
from .journal import Journal, decoded, encoded
from .settings import Identity, identified, private_copy

MAX_TASKS = 10**6

#: Ends the key of the stream for a setting's laws. A task that spawns streams counts from 0.
_LAWS_KEY = 2**32 - 1

Task = Callable[[Any, np.random.Generator], Mapping[str, Any]]


class Outcome(NamedTuple):
    """A result, or the text of the error that took its place."""

    result: Any = None
    error: str | None = None

    @classmethod
    def failure(cls, error: BaseException) -> "Outcome":
        return cls(None, "".join(traceback.format_exception(error)).strip())


@dataclasses.dataclass(frozen=True)
class Job:
    """One replicate of one setting."""

    task: Task
    setting: Any
    identity: Identity
    replicate: int
    seed: int
    stored: bool
    on_worker: bool
    #: Differs between calls, since Dask would answer a repeated job with its earlier failure.
    call: str

    #: What Dask's dashboard calls it.
    __name__ = "study"

    def __call__(self) -> Outcome:
        digest = hashlib.sha256(self.identity.text.encode()).digest()
        key = *np.frombuffer(digest, "<u4").tolist(), self.replicate
        own, for_laws = (
            np.random.SeedSequence(self.seed, spawn_key=k) for k in (key, (*key, _LAWS_KEY))
        )
        single = self.on_worker and not os.environ.get("FRECHETBAYES_THREADS")
        before = DEFAULT_THREADS.set(1 if single else DEFAULT_THREADS.get())
        try:
            result = self.task(private_copy(self.setting, for_laws), np.random.default_rng(own))
            if not isinstance(result, Mapping):
                raise TypeError(f"task must return a mapping, not {type(result).__name__}")
            return Outcome(encoded(result) if self.stored else dict(result))
        except Exception as error:
            # As text, because an exception that cannot be unpickled breaks a whole process pool.
            return Outcome.failure(error)
        finally:
            DEFAULT_THREADS.reset(before)


def _run_on(executor: Executor, jobs: list[Job], finish: Callable[[Job, Outcome], None]) -> None:
    pending: dict[Future[Outcome], Job] = {}
    # `as_completed` is never told of a task that its pool cancels at shutdown, but callbacks are.
    arrived: SimpleQueue[Future[Outcome]] = SimpleQueue()

    def collect(future: Future[Outcome]) -> None:
        if future.cancelled():
            outcome = Outcome(None, "the executor cancelled the task")
        else:
            outcome = Outcome.failure(error) if (error := future.exception()) else future.result()
        finish(pending.pop(future), outcome)

    try:
        for job in jobs:
            try:
                future = executor.submit(job)
            except RuntimeError as error:
                # The pool is broken, or has been shut down.
                finish(job, Outcome.failure(error))
                continue
            pending[future] = job
            future.add_done_callback(arrived.put)
        while pending:
            collect(arrived.get())
    finally:
        # After Ctrl-C: start nothing more, and keep what has arrived.
        for future in [future for future in pending if not future.cancel() and future.done()]:
            collect(future)


def _row(setting: Any, replicate: int, outcome: Outcome) -> dict[str, Any]:
    row = dict(setting) if isinstance(setting, Mapping) else {"setting": setting}
    row["replicate"] = replicate
    if outcome.error is not None:
        return row | {"error": outcome.error}
    for key, value in outcome.result.items():
        # A result may repeat a column of the setting, but must not replace it.
        clash = key in row and not (np.isscalar(value) and np.array_equal(value, row[key]))
        row[f"result_{key}" if clash else key] = value
    return row


def study(
    task: Task,
    settings: Iterable[Any],
    *,
    replicates: int = 1,
    rng: Seed = None,
    executor: Executor | None = None,
    path: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> list[dict[str, Any]]:
    """Run ``task(setting, rng)`` for every setting and replicate, and return a row for each.

    A replicate's generator depends only on ``rng``, the value of its setting and its number.

    Parameters
    ----------
    task : callable
        Takes a copy of one setting and a NumPy generator, and returns a mapping of results. On
        an executor it must be fit to send to a worker.
    settings : list or DataFrame
        Distinct values, most often mappings. Each row of a frame is one setting.
    replicates : int
        How many times to run each setting.
    rng : int or numpy.random.Generator, optional
        The seed of the study. By default, that of the file at ``path``, or a fresh one.
    executor : concurrent.futures.Executor, optional
        Where to run the tasks, each on one thread; for Dask, ``client.get_executor()``. By
        default they run here, in turn.
    path : str or path, optional
        A file to which each result is added as it arrives. A rerun skips what is finished.
    progress : bool, optional
        Whether to show a progress bar; by default, in terminals and notebooks.

    Returns
    -------
    list of dict
        The rows in order of setting and replicate. Each has the setting's entries (or
        ``"setting"``), ``"replicate"``, and the results. A task that failed has its traceback
        under ``"error"`` instead, and causes a warning.

    Raises
    ------
    RuntimeError
        If another study is writing to ``path``.

    Examples
    --------
    >>> rows = study(lambda n, rng: {"top": rng.random(n).max()}, [5, 50], replicates=2, rng=0)
    >>> [(row["setting"], row["replicate"]) for row in rows]
    [(5, 0), (5, 1), (50, 0), (50, 1)]
    """
    if not callable(task):
        raise TypeError(f"task must be a function of (setting, rng), not {type(task).__name__}")
    if hasattr(executor, "get_executor") or not hasattr(executor or Executor, "submit"):
        raise TypeError(
            f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}; "
            "for Dask, pass client.get_executor()"
        )
    replicates = integer(replicates, "replicates", 1, MAX_TASKS)
    named = identified(settings, MAX_TASKS // replicates)
    if len(named) * replicates > MAX_TASKS:
        raise ValueError(
            f"settings times replicates must be at most {MAX_TASKS:,}; split the study"
        )
    seed = int.from_bytes(generator(rng).bytes(16))
    with (
        nullcontext()
        if path is None
        else Journal(path, seed, must_match=rng is not None) as journal
    ):
        outcomes = {
            (name, replicate): Outcome(result)
            for name in named
            for replicate in range(replicates)
            if journal and (result := journal.result(*name, replicate)) is not None
        }
        shared = journal.seed if journal else seed, bool(journal), bool(executor), uuid.uuid4().hex
        jobs = [
            Job(task, setting, name, replicate, *shared)
            for name, setting in named.items()
            for replicate in range(replicates)
            if (name, replicate) not in outcomes
        ]
        with progress_bar(progress, len(jobs), "study") as bar:

            def finish(job: Job, outcome: Outcome) -> None:
                if journal:
                    journal.add(*job.identity, job.replicate, *outcome)
                    outcome = outcome._replace(result=decoded(outcome.result))
                outcomes[job.identity, job.replicate] = outcome
                bar.update(1)

            if executor:
                _run_on(executor, jobs, finish)
            else:
                for job in jobs:
                    finish(job, job())
    failed = [job for job in jobs if outcomes[job.identity, job.replicate].error is not None]
    if failed:
        first = failed[0]
        warn(
            f"{len(failed)} of {len(jobs)} tasks failed, and have 'error' in their rows. The first "
            f"was replicate {first.replicate} of {first.setting!r}:\n"
            f"{outcomes[first.identity, first.replicate].error}",
            UserWarning,
        )
    return [
        _row(setting, replicate, outcomes[name, replicate])
        for name, setting in named.items()
        for replicate in range(replicates)
    ]
