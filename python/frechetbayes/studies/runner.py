"""Simulation studies on any executor, with seeds that do not depend on order or worker."""

import copy
import dataclasses
import hashlib
import os
import traceback
import uuid
from collections.abc import Callable, Iterable, Mapping, Set
from concurrent.futures import BrokenExecutor, Executor, Future, as_completed
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np

from .._types import Seed
from ..data.numbers import DEFAULT_THREADS, generator, integer
from ..immutable import Immutable
from ..inference.mcmc import progress_bar
from ..warnings import warn
from .journal import Journal, canonical, decoded, encoded

MAX_TASKS = 10**6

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
    """One replicate of one setting. ``name`` is the setting's canonical text."""

    task: Task
    setting: Any
    name: str
    replicate: int
    seed: int
    stored: bool
    on_worker: bool
    #: Differs between calls, since Dask would answer a repeated job with its earlier failure.
    call: str

    #: What Dask's dashboard calls it.
    __name__ = "study"

    def __call__(self) -> Outcome:
        words = np.frombuffer(hashlib.sha256(self.name.encode()).digest(), "<u4").tolist()
        stream = np.random.SeedSequence(self.seed, spawn_key=(*words, self.replicate))
        single = self.on_worker and not os.environ.get("FRECHETBAYES_THREADS")
        before = DEFAULT_THREADS.set(1 if single else DEFAULT_THREADS.get())
        try:
            result = self.task(copy.deepcopy(self.setting), np.random.default_rng(stream))
            if not isinstance(result, Mapping):
                raise TypeError(f"task must return a mapping, not {type(result).__name__}")
            return Outcome(encoded(result) if self.stored else dict(result))
        except Exception as error:
            # As text, because an exception that cannot be unpickled breaks a whole process pool.
            return Outcome.failure(error)
        finally:
            DEFAULT_THREADS.reset(before)


def _plain(value: Any) -> Any:
    """A setting as JSON that is the same in every process, and for every way of holding it."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufUO":
        value = value.tolist()
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if value is None or isinstance(value, int | float | str):
        return encoded(value)
    if isinstance(value, Mapping):
        return {
            k if isinstance(k, str) else f"${canonical(_plain(k))}": _plain(v)
            for k, v in value.items()
        }
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if "<" not in (name := getattr(value, "__qualname__", "<")) and not hasattr(value, "__self__"):
        return {"$function": name}
    if isinstance(value, Immutable):
        state = value.__getstate__()
    elif dataclasses.is_dataclass(value):
        state = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif hasattr(value, "dist") and hasattr(value, "kwds"):
        state = {"name": value.dist.name, "args": value.args, "kwds": value.kwds}
    else:
        raise TypeError(
            f"settings must be made of numbers, text, lists and mappings, but one holds a "
            f"{type(value).__name__}; put a label in its place, and let the task look it up"
        )
    digest = hashlib.sha256(canonical(_plain(state)).encode()).hexdigest()[:32]
    return {"$object": [type(value).__name__, digest]}


def _named(settings: Any, most: int) -> dict[str, Any]:
    """Each setting, by its canonical text."""
    if hasattr(settings, "columns") and hasattr(settings, "to_dict"):
        settings = settings.to_dict("records")
    if not isinstance(settings, Iterable) or isinstance(settings, str | Mapping | Set):
        raise TypeError(
            "settings must be a list such as [{'n': 10}, {'n': 100}], "
            f"not {type(settings).__name__}"
        )
    named: dict[str, Any] = {}
    for setting in settings:
        if (name := canonical(_plain(setting))) in named:
            raise ValueError(
                f"settings must differ, but {setting!r} occurs twice; raise replicates"
            )
        if isinstance(setting, Mapping) and ("replicate" in setting or "error" in setting):
            raise ValueError(f"settings must not use the keys 'replicate' and 'error': {setting!r}")
        if len(named) == most:
            raise ValueError(
                f"settings times replicates must be at most {MAX_TASKS:,}; split the study"
            )
        named[name] = setting
    return named


def _run_on(executor: Executor, jobs: list[Job], finish: Callable[[Job, Outcome], None]) -> None:
    pending: dict[Future[Outcome], Job] = {}

    def collect(future: Future[Outcome]) -> None:
        if future.cancelled():
            outcome = Outcome(None, "the executor cancelled the task")
        else:
            outcome = Outcome.failure(error) if (error := future.exception()) else future.result()
        finish(pending.pop(future), outcome)

    try:
        for job in jobs:
            try:
                pending[executor.submit(job)] = job
            except BrokenExecutor as error:
                finish(job, Outcome.failure(error))
        for future in as_completed(pending):
            collect(future)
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

    Args:
        task: Returns a mapping of results. On an executor it must be fit to send to a worker.
        settings: A list of distinct values, most often mappings; or a data frame.
        replicates: How many times to run each setting.
        rng: The seed of the study. With None, that of the file at ``path``, or a fresh one.
        executor: Any `concurrent.futures.Executor`, such as Dask's ``client.get_executor()``.
            Its tasks use one thread each. By default, tasks run here in turn.
        path: A file to which each result is added as it arrives. A rerun skips what is finished.
        progress: Whether to show a progress bar; by default, in terminals and notebooks.

    Returns:
        The rows in order of setting and replicate. Each has the setting's entries (or
        ``"setting"``), ``"replicate"``, and the results. A task that failed has its traceback under
        ``"error"`` instead, and causes a warning.

    Examples:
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
    named = _named(settings, MAX_TASKS // replicates)
    seed = int.from_bytes(generator(rng).bytes(16))
    with (
        nullcontext()
        if path is None
        else Journal(path, seed, must_match=rng is not None) as journal
    ):
        outcomes = (
            {job: Outcome(result) for job, result in journal.finished.items()} if journal else {}
        )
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
                    journal.add(job.name, job.replicate, *outcome)
                    outcome = outcome._replace(result=decoded(outcome.result))
                outcomes[job.name, job.replicate] = outcome
                bar.update(1)

            if executor:
                _run_on(executor, jobs, finish)
            else:
                for job in jobs:
                    finish(job, job())
    failed = [job for job in jobs if outcomes[job.name, job.replicate].error is not None]
    if failed:
        first = failed[0]
        warn(
            f"{len(failed)} of {len(jobs)} tasks failed, and have 'error' in their rows. The first "
            f"was replicate {first.replicate} of {first.setting!r}:\n"
            f"{outcomes[first.name, first.replicate].error}",
            UserWarning,
        )
    return [
        _row(setting, replicate, outcomes[name, replicate])
        for name, setting in named.items()
        for replicate in range(replicates)
    ]
