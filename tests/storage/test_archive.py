import copy
import datetime
import json
import os
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from storage.specimens import BOARD, MAKERS, X, Y, answers, dirichlet, specimen

import frechetbayes as fb
from frechetbayes.storage import archive, container
from frechetbayes.storage.form import forms


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.fb"


def reloaded(obj, path):
    fb.save(obj, path)
    return fb.load(path)


@pytest.mark.parametrize("name", MAKERS)
def test_saved_pickled_and_copied_objects_answer_alike(name, path):
    obj = specimen(name)
    twins = reloaded(obj, path), pickle.loads(pickle.dumps(obj)), copy.deepcopy(obj), copy.copy(obj)
    expected = answers(obj)
    for twin in twins:
        assert type(twin) is type(obj)
        assert answers(twin) == expected
    assert repr(twins[0]) == repr(obj)


@pytest.mark.slow
def test_a_new_process_gets_the_same_draws(tmp_path):
    for name in MAKERS:
        fb.save(specimen(name), tmp_path / name)
    program = (
        "import json, pathlib, sys, frechetbayes as fb; from storage.specimens import answers;"
        "files = pathlib.Path(sys.argv[1]).iterdir();"
        "print(json.dumps({file.name: answers(fb.load(file)) for file in files}))"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    output = subprocess.check_output([sys.executable, "-c", program, tmp_path], env=environment)
    assert json.loads(output) == {name: answers(specimen(name)) for name in MAKERS}


def test_a_loaded_posterior_can_be_updated(path):
    post = specimen("series-posterior")
    again = [p.update(Y, X, draws=5, rng=3) for p in (post, reloaded(post, path))]
    assert answers(again[0]) == answers(again[1])
    assert again[0].log_evidence == again[1].log_evidence


def normal():
    return stats.Normal(mu=3, sigma=2)


SCIPY_LAWS = {
    "frozen": lambda: stats.gamma(2.5, scale=np.float32(3)),
    "unfrozen": lambda: stats.norm,
    "lattice": lambda: stats.nbinom(3, 0.4, loc=1),
    "list-of-chances": lambda: stats.poisson_binom([0.2, 0.7]),
    "listed": lambda: stats.rv_discrete(values=([1, 4], [0.3, 0.7])),
    "histogram": lambda: stats.rv_histogram(([1, 3], [0, 1, 5]), density=False),
    "normal": normal,
    "standard": stats.Normal,
    "binomial": lambda: stats.Binomial(n=10, p=0.3),
    "affine": lambda: 4 - 2 * normal(),
    "truncated": lambda: stats.truncate(normal(), lb=1),
    "mixture": lambda: stats.Mixture([normal(), stats.Uniform(a=0, b=9)], weights=[0.3, 0.7]),
    "order": lambda: stats.order_statistic(normal(), r=2, n=5),
    "folded": lambda: abs(normal()),
    "exp": lambda: stats.exp(normal()),
    "log": lambda: stats.log(stats.Uniform(a=1, b=90)),
    "reciprocal": lambda: 3 / stats.Uniform(a=1, b=2),
    "square": lambda: normal() ** 2,
    "cube": lambda: normal() ** 3,
    "power-of": lambda: 0.5 ** normal(),
    "made": lambda: 2 * stats.make_distribution(stats.gamma)(a=2.0),
}


@pytest.mark.parametrize("name", SCIPY_LAWS)
def test_scipy_laws_of_both_styles_survive(name, path):
    joint = fb.Joint(fb.Independence(), (SCIPY_LAWS[name](), stats.uniform()))
    twins = reloaded(joint, path), pickle.loads(pickle.dumps(joint)), copy.deepcopy(joint)
    x = np.array([0.5, 1, 2, 2.5, 4])
    for twin in twins:
        np.testing.assert_array_equal(twin.cdf(x, 1), joint.cdf(x, 1))
        np.testing.assert_array_equal(twin.pdf(x, 0.5), joint.pdf(x, 0.5))


@pytest.mark.parametrize(
    "law",
    [
        stats.multivariate_t([0, 1], df=5),
        stats.multivariate_t([0, 1], np.ones((2, 2)), allow_singular=True),
        stats.dirichlet([2, 3]),
    ],
)
def test_multivariate_laws_survive(law, path):
    vector = fb.Vector(law, [1, 2])
    rows = [v.sample(3, np.random.default_rng(0)) for v in (vector, reloaded(vector, path))]
    np.testing.assert_array_equal(*rows)


def test_a_stable_law_keeps_its_parameterization(path):
    law = stats.levy_stable(1.5, 0.3)
    law.parameterization = "S0"
    loaded = reloaded(fb.Joint(fb.Independence(), (law, None)), path).margins[0]
    assert loaded.cdf(0.5) == law.cdf(0.5) != stats.levy_stable.cdf(0.5, 1.5, 0.3)


def test_copulas_of_other_libraries_survive(path):
    vine = pytest.importorskip("pyvinecopulib")
    models = pytest.importorskip("statsmodels.distributions.copula.api")
    turned = vine.Bicop(family=vine.BicopFamily.clayton, rotation=90, parameters=np.array([[2.0]]))
    for copula in turned, models.FrankCopula(3), models.StudentTCopula(0.5, 4):
        joint = fb.Joint(copula, (stats.norm(), stats.expon()))
        assert reloaded(joint, path).pdf(0.3, 0.4) == joint.pdf(0.3, 0.4)


def test_a_function_that_was_tabulated_is_stored(path):
    prior = fb.Brownian(special.ndtr).with_draws(5, rng=0)
    assert answers(reloaded(prior, path)) == answers(prior)


@pytest.mark.parametrize(
    "labels",
    [
        ["007", "7"],
        [(1, "a"), (2, "b")],
        [datetime.date(2020, 1, 2), datetime.date(2021, 3, 4)],
        pd.to_datetime(["2020-01-02", "2021-03-04"]),
        pd.IntervalIndex.from_breaks([0, 18, 65]),
        pd.period_range("2020Q1", periods=2, freq="Q"),
    ],
)
def test_a_table_keeps_its_labels(labels, path):
    table = fb.Table(pd.Series([4, 6], pd.Index(labels, tupleize_cols=False)), [5, 5]).with_draws(5)
    pd.testing.assert_frame_equal(reloaded(table, path).mass().to_frame(), table.mass().to_frame())


class OwnLaw(stats.rv_continuous):
    def _cdf(self, x):
        return x**2


def independent(rng):
    return fb.Independence()


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: fb.RandomDensity(independent), "sampler.*'independent'"),
        (lambda: fb.Joint(lambda u, v: u * v, (stats.norm(), stats.norm())), "copula.*lambda"),
        (lambda: fb.Vector([stats.norm()], lambda x: x[:, 0]), "score.*lambda"),
        (lambda: fb.Joint(fb.Independence(), (OwnLaw(a=0, b=1, name="norm"), None)), "'OwnLaw'"),
    ],
)
def test_code_is_refused_by_name_before_anything_is_written(make, named, path):
    path.write_bytes(b"earlier")
    with pytest.raises(TypeError, match=named):
        fb.save(make(), path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"earlier"]


def test_a_failed_write_leaves_the_old_file(path, monkeypatch):
    def full(_):
        raise OSError("no space left")

    fb.save(fb.Comonotone(), path)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="no space"):
        fb.save(fb.Independence(), path)
    assert list(path.parent.iterdir()) == [path]
    assert isinstance(fb.load(path), fb.Comonotone)


def test_a_read_only_file_is_not_replaced(path):
    fb.save(fb.Comonotone(), path)
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        fb.save(fb.Independence(), path)
    assert list(path.parent.iterdir()) == [path]
    assert isinstance(fb.load(path), fb.Comonotone)


def test_a_cut_or_a_changed_byte_is_an_error(path):
    fb.save(fb.Checkerboard(BOARD), path)
    whole = path.read_bytes()
    for at in [*range(40), *range(40, len(whole), 7)]:
        path.write_bytes(whole[:at])
        with pytest.raises(ValueError, match="cut short"):
            fb.load(path)
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :])
        with pytest.raises(ValueError, match=r"damaged|cut short|not a frechetbayes|version"):
            fb.load(path)


def test_foreign_and_newer_files_are_named(path):
    path.write_bytes(pickle.dumps(fb.Independence()))
    with pytest.raises(ValueError, match="not a frechetbayes file"):
        fb.load(path)
    container.write(path, archive.VERSION + 1, {}, [])
    with pytest.raises(ValueError, match="upgrade"):
        fb.load(path)
    with pytest.raises(TypeError, match=r"save\(obj, path\)"):
        fb.save(path, fb.Independence())


def call(form, version=1, **arguments):
    return {"form": form, "version": version, "arguments": arguments}


@pytest.mark.parametrize(
    ("arrays", "node"),
    [
        ([{"array": "<f8", "shape": [10**5, 10**4], "order": "C"}], None),
        ([{"array": "<f8", "shape": [10**5, 10**4], "order": "C", "deflated": 8}], None),
        ([{"array": "<f8", "shape": [1], "order": "C", "deflated": 8}], None),
        ([{"array": "<U99999999", "shape": [1], "order": "C"}], None),
        ([{"array": "|O", "shape": [1], "order": "C"}], None),
        ([{"sorted": 0, "distinct": True}], None),
        ([], call("collections.Counter")),
        ([], call("Independence", cdf=1)),
        ([], call("Independence", version=2)),
        ([], call("Copula", batch={"call": 0})),
        ([], call("print")),
        ([], call("scipy.frozen", name="describe", args=[], keywords={})),
        ([], call("scipy.frozen", name="norm", args=[], keywords={"dict": []})),
        ([], []),
    ],
)
def test_a_bad_header_builds_and_allocates_nothing(arrays, node, path):
    header = {"arrays": arrays, "calls": [call("Independence") if node is None else node]}
    container.write(path, archive.VERSION, header, [memoryview(bytes(8))] * len(arrays))
    forms()
    tracemalloc.start()
    with pytest.raises(ValueError, match="not a valid frechetbayes file"):
        fb.load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**24


def test_the_data_are_stored_once(path):
    x, y = np.random.default_rng(0).random((2, 50_000))
    post = fb.Joint(fb.Independence(), (None, dirichlet(1))).update(x, y, draws=1, rng=0)
    assert answers(reloaded(post, path)) == answers(post)
    assert path.stat().st_size < 1.2 * (x.nbytes + y.nbytes)
