import importlib
import json
import multiprocessing
import os
import shutil
import signal
import statistics
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import frechetbayes as fb
from frechetbayes.data.numbers import thread_count

SETTINGS = [{"n": 3, "kind": "a"}, {"n": 5, "kind": "b"}]

#: Workers in other processes need a module that they can import.
REMOTE_TASKS = """
import os, signal, time
from pathlib import Path

def draw(setting, rng):
    return {"value": rng.random(), "pid": os.getpid()}

def from_the_law(setting, rng):
    return {"value": setting["law"].rvs()}

class Awkward(Exception):
    def __init__(self, first, second):
        super().__init__(first)

def awkward(setting, rng):
    if setting == 1:
        raise Awkward("cannot be", "unpickled")
    return draw(setting, rng)

def dies_once(setting, rng):
    marker = Path(os.environ["STUDY_MARKER"])
    time.sleep(0.02)
    if setting == 6 and not marker.exists():
        marker.write_text(str(os.getpid()))
        os.kill(os.getpid(), signal.SIGKILL)
    return draw(setting, rng)
"""


@pytest.fixture
def remote(tmp_path, monkeypatch):
    (tmp_path / "study_tasks.py").write_text(REMOTE_TASKS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("STUDY_MARKER", str(tmp_path / "killed"))
    return importlib.import_module("study_tasks")


def draw(setting, rng):
    return {"value": rng.random()}


def values(rows):
    return [row["value"] for row in rows]


def processes():
    return ProcessPoolExecutor(2, multiprocessing.get_context("spawn"))


def test_rows_hold_the_setting_the_replicate_and_the_results():
    rows = fb.study(
        lambda s, rng: {"n": s["n"], "kind": "c", "twice": 2 * s["n"]}, SETTINGS, replicates=2
    )
    assert rows[3] == {"n": 5, "kind": "b", "replicate": 1, "result_kind": "c", "twice": 10}
    assert fb.study(draw, [], rng=0) == []


def test_seeds_depend_only_on_the_setting_and_the_number():
    rows = values(fb.study(draw, SETTINGS, replicates=2, rng=0))
    assert len(set(rows + values(fb.study(draw, SETTINGS, replicates=2, rng=1)))) == 8
    others = [{"kind": "z"}, {"kind": "b", "n": np.float32(5)}]
    with ThreadPoolExecutor(3) as pool:
        assert values(fb.study(draw, others, replicates=3, rng=0, executor=pool))[3:5] == rows[2:]
    assert values(fb.study(draw, pd.DataFrame(SETTINGS), replicates=2, rng=0)) == rows


def test_priors_laws_and_functions_serve_as_settings():
    def settings():
        return [
            fb.Series.legendre([0.5]),
            fb.Series.legendre([0.6]),
            stats.norm(1),
            stats.norm(2),
            draw,
        ]

    rows = values(fb.study(draw, settings(), rng=0))
    assert len(set(rows)) == 5
    assert values(fb.study(draw, settings()[::-1], rng=0)) == rows[::-1]


class Power(stats.rv_continuous):
    def _cdf(self, x):
        return (x / self.b) ** 2


@pytest.mark.parametrize(
    "law",
    [
        lambda i: stats.rv_histogram(([1, i], [0, 1, 2]))(),
        lambda i: stats.rv_histogram(([1, i], [0, 1, 2])),
        lambda i: stats.rv_discrete(values=([0, i], [0.5, 0.5]))(),
        lambda i: Power(a=0, b=i)(),
    ],
)
def test_laws_that_share_a_name_are_different_settings(law, tmp_path):
    def task(setting, rng):
        return {"value": setting.mean()}

    for laws in [law(1)], [law(2)], [law(3), law(2), law(1)]:
        rows = fb.study(task, laws, path=tmp_path / "r")
        assert values(rows) == [each.mean() for each in laws]
    assert len((tmp_path / "r").read_text().splitlines()) == 1 + 3


def test_functions_that_share_a_name_are_different_settings(tmp_path):
    def task(setting, rng):
        return {"value": setting.__module__}

    for functions in [np.median], [statistics.median], [statistics.median, np.median]:
        rows = fb.study(task, functions, path=tmp_path / "r")
        assert values(rows) == [function.__module__ for function in functions]


def test_a_law_in_a_setting_draws_from_the_seed_of_its_replicate(remote):
    laws = stats.norm(), stats.rv_histogram(([1, 2], [0, 1, 2])), stats.uniform()
    laws[2].random_state = 5
    settings = [{"law": law} for law in laws]
    rows = values(fb.study(remote.from_the_law, settings, replicates=3, rng=0))
    assert len(set(rows)) == 9
    with ThreadPoolExecutor(2) as pool:
        again = fb.study(remote.from_the_law, settings, replicates=3, rng=0, executor=pool)
    assert values(again) == rows


@pytest.mark.parametrize("while_submitting", [False, True])
def test_a_pool_that_shuts_down_ends_the_study(while_submitting):
    submitted = threading.Event()

    class Pool(ThreadPoolExecutor):
        def submit(self, job):
            future = super().submit(job)
            if job.setting == (0 if while_submitting else 4):
                started.wait()
                self.shutdown(wait=False, cancel_futures=True)
                submitted.set()
            return future

    def task(setting, rng):
        started.set()
        return {"value": submitted.wait()}

    started = threading.Event()
    with pytest.warns(UserWarning, match="4 of 5 tasks failed"), Pool(1) as pool:
        rows = fb.study(task, range(5), executor=pool)
    assert ["error" in row for row in rows] == [False, True, True, True, True]


def test_a_second_run_on_one_file_is_refused_until_the_first_ends(tmp_path):
    path, link = tmp_path / "results.jsonl", tmp_path / "link"
    link.symlink_to(path)

    def task(setting, rng):
        with pytest.raises(RuntimeError, match="another study is writing"):
            fb.study(draw, [0, 1], path=link)
        return draw(setting, rng)

    assert fb.study(task, [0], rng=0, path=path) == fb.study(draw, [0], rng=0, path=link)
    assert len(path.read_text().splitlines()) == 1 + 1


@pytest.mark.skipif(sys.platform == "win32", reason="no fork")
def test_the_workers_of_a_killed_run_do_not_keep_its_file_locked(tmp_path):
    path = tmp_path / "results.jsonl"
    program = """
import os, sys, frechetbayes as fb
def task(setting, rng):
    if os.fork():
        os._exit(1)
    print("orphaned", flush=True)
    sys.stdin.read()
    os._exit(0)
fb.study(task, [0], rng=0, path=sys.argv[1])
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program, path], **pipes) as run:
        assert run.stdout.readline() == b"orphaned\n"
        assert run.wait() == 1
        assert fb.study(draw, [0], path=path) == fb.study(draw, [0], rng=0)


def test_a_task_cannot_change_its_setting():
    rows = fb.study(lambda s, rng: {"got": s.pop("n")}, SETTINGS, replicates=2)
    assert [row["got"] for row in rows] == [3, 3, 5, 5]


def test_workers_use_one_thread_and_the_caller_keeps_its_own(monkeypatch):
    monkeypatch.delenv("FRECHETBAYES_THREADS", raising=False)
    before = thread_count()

    def task(setting, rng):
        return {"value": thread_count()}

    with ThreadPoolExecutor(1) as pool:
        assert values(fb.study(task, [0], executor=pool)) == [1]
        assert pool.submit(thread_count).result() == thread_count() == before
        assert values(fb.study(task, [0])) == [before]
        monkeypatch.setenv("FRECHETBAYES_THREADS", "3")
        assert values(fb.study(task, [0], executor=pool)) == [3]


def test_a_rerun_skips_finished_work_and_retries_failures(tmp_path):
    path, calls = tmp_path / "results.jsonl", []

    def flaky(setting, rng):
        calls.append(setting)
        return {"value": rng.random() + 0 / (len(calls) != 2)}

    with pytest.warns(UserWarning, match="1 of 3 tasks failed(.|\n)*ZeroDivisionError"):
        rows = fb.study(flaky, range(3), rng=0, path=path)
    assert ["error" in row for row in rows] == [False, True, False]
    assert fb.study(flaky, range(4), path=path) == fb.study(draw, range(4), rng=0)
    assert calls == [0, 1, 2, 1, 3]
    with pytest.raises(ValueError, match="rng is not the seed"):
        fb.study(draw, range(4), rng=1, path=path)


def test_results_come_back_from_the_file_as_they_were(tmp_path):
    result = {
        "numbers": [np.float64(0.1), np.int8(3), 2**80, np.inf, np.True_, None, "ρ\n"],
        "interval": (1.0, np.nan),
        "by_k": {2: 0.25, (1, 2): {"$array": 1}},
        "array": np.array([[1, np.nan]], np.float32),
    }
    first, second = (
        fb.study(task, [0], path=tmp_path / "r") for task in (lambda *_: result, lambda *_: 1 / 0)
    )
    for (row,) in first, second:
        np.testing.assert_equal(row, {"setting": 0, "replicate": 0} | result)
        assert (row["array"].dtype, type(row["interval"])) == (np.float32, tuple)
    with pytest.warns(UserWarning, match="object cannot be stored"):
        fb.study(lambda *_: {"value": object()}, [1], path=tmp_path / "r")


def test_a_file_cut_anywhere_is_resumed(tmp_path):
    path = tmp_path / "results.jsonl"
    rows = fb.study(draw, SETTINGS, rng=0, path=path)
    content = path.read_bytes()
    for length in range(0, len(content), 23):
        path.write_bytes(content[:length])
        assert fb.study(draw, SETTINGS, rng=0, path=path) == rows
        assert path.read_bytes() == content


def test_version_1_files_and_their_seeds_stay_valid(tmp_path):
    path = tmp_path / "results.jsonl"
    header = {"format": "frechetbayes-study", "version": 1, "seed": "2a"}
    entry = {"setting": {"n": 3}, "replicate": 0, "result": {"value": {"$float": "inf"}}}
    path.write_text(f"{json.dumps(header)}\n{json.dumps(entry)}\n")
    assert values(fb.study(draw, [{"n": 3}], replicates=2, path=path)) == [
        np.inf,
        0.4931547218580249,
    ]


def test_the_first_release_s_results_for_laws_functions_and_priors_are_found(tmp_path):
    settings = [
        *({"n": 3}, stats.norm(1, scale=2), np.median, fb.Smooth()),
        *({"prior": fb.PermutationMixture(4), "n": 10}, fb.PermutationMixture()),
        *(fb.PermutationMixture(3, 2), fb.Brownian(), fb.Series.legendre([0.5])),
    ]
    path = shutil.copy(Path(__file__).parent / "storage/fixtures/study-version-1.jsonl", tmp_path)
    stored = fb.study(lambda *_: 1 / 0, settings, path=path)
    assert values(stored) == values(fb.study(draw, settings, rng=0))


def test_joint_priors_serve_as_settings():
    margins = None, stats.norm(), stats.norm(1), fb.DirichletProcess(1, stats.norm())
    settings = [fb.Joint(fb.Smooth(), (margin, None)) for margin in margins]
    settings += [margins[3].update([0.5], rng=0), margins[3].update([0.6], rng=0)]
    assert len(set(values(fb.study(draw, settings, rng=0)))) == 6


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,y\n1,2", "neither"),
        ('{"format": "frechetbayes-study", "version": 2}\n', "version 2"),
        ('{"format": "frechetbayes-study", "version": 1, "seed": "0"}\n[1\n', "line 2"),
    ],
)
def test_other_files_are_refused_and_left_alone(tmp_path, content, message):
    (path := tmp_path / "file").write_text(content)
    with pytest.raises(ValueError, match=message):
        fb.study(draw, [0], path=path)
    assert path.read_text() == content


def test_ctrl_c_keeps_what_has_arrived_and_starts_no_more(tmp_path):
    started, path = [], tmp_path / "results.jsonl"

    def task(setting, rng):
        started.append(setting)
        if setting == 3:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.05)
        return {}

    with pytest.raises(KeyboardInterrupt), ThreadPoolExecutor(1) as pool:
        fb.study(task, range(200), executor=pool, path=path)
    assert len(started) < 100
    assert len(path.read_text().splitlines()) >= 1 + 3


def test_process_pools_survive_odd_errors_and_resume_after_a_crash(remote, tmp_path):
    path, expected = tmp_path / "results.jsonl", values(fb.study(draw, range(12), rng=0))
    with processes() as pool:
        with pytest.warns(UserWarning, match="1 of 4 tasks failed(.|\n)*cannot be"):
            fb.study(remote.awkward, range(4), rng=0, executor=pool, path=path)
        with pytest.warns(UserWarning, match="BrokenProcessPool"):
            fb.study(remote.dies_once, range(12), rng=0, executor=pool, path=path)
    rows = fb.study(remote.draw, range(12), rng=0, path=path)
    assert values(rows) == expected
    assert all(row["pid"] != os.getpid() for row in rows[:4])


@pytest.mark.slow
def test_dask_with_a_worker_killed_halfway(remote, tmp_path):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, local_directory=tmp_path, **local
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        with pytest.raises(TypeError, match=r"client.get_executor\(\)"):
            fb.study(remote.draw, [0], executor=client)
        executor, path = client.get_executor(), tmp_path / "results.jsonl"
        rows = fb.study(remote.dies_once, range(12), rng=0, executor=executor, path=path)
    assert values(rows) == values(fb.study(draw, range(12), rng=0))
    assert rows[6]["pid"] != int((tmp_path / "killed").read_text())
    assert len(path.read_text().splitlines()) == 1 + 12


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"task": 3}, TypeError, "task must be a function"),
        ({"settings": {"n": [1, 2]}}, TypeError, "settings must be a list"),
        ({"settings": [1, 1.0]}, ValueError, "occurs twice"),
        ({"settings": [lambda: 0]}, TypeError, "put a label"),
        ({"settings": [{"replicate": 0}]}, ValueError, "must not use the keys"),
        ({"settings": range(10**12), "replicates": 10**5}, ValueError, "at most 1,000,000"),
        ({"replicates": 0}, ValueError, "replicates"),
        ({"executor": 4}, TypeError, "executor must be"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        fb.study(**{"task": draw, "settings": [0]} | arguments)
