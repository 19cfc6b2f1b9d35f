import dataclasses
import importlib
import inspect
import pkgutil
from unittest import mock

import numpy as np
import pytest
from scipy import stats
from storage.specimens import MAKERS, X, Y, answers, specimen

import frechetbayes as fb
from frechetbayes.immutable import Immutable
from frechetbayes.storage import declare
from frechetbayes.storage.calls import Call, build, describe
from frechetbayes.storage.form import forms_of

#: Modules and classes that are only bases, or whose objects are made again when they are needed.
NEVER_STORED = (
    "coupling.Coupling",
    "draws.binned.BinnedDraws",
    "draws.binned.ConditionalBins",
    "immutable",
    "joint.Joint",
    "margins.concentration",
    "margins.dirichlet_measure",
    "margins.restaurant",
    "random_joint.RandomJoint",
    "priors.random_density.draws.FamilyGrid",
    "questions",
)


def test_every_class_that_holds_state_has_a_form():
    missing = []
    for found in pkgutil.walk_packages(fb.__path__, "frechetbayes."):
        for kind in vars(importlib.import_module(found.name)).values():
            if inspect.isclass(kind) and kind.__module__ == found.name:
                place = f"{found.name}.{kind.__name__}".removeprefix("frechetbayes.")
                stored = issubclass(kind, Immutable) and not inspect.isabstract(kind)
                if stored and not forms_of(kind) and not place.startswith(NEVER_STORED):
                    missing.append(place)
    assert not missing, "declare each in storage/forms/, or list it in NEVER_STORED"


def calls_in(value):
    if isinstance(value, Call):
        yield value
        value = value.arguments
    if isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from calls_in(part)


def test_a_stored_array_that_holds_nan_or_has_the_wrong_axes_is_refused():
    tried = set()
    roots = (describe(specimen(name)) for name in MAKERS)
    for root, call in ((whole, part) for whole in roots for part in calls_in(whole)):
        for key, array in list(call.arguments.items()):
            is_new = isinstance(array, np.ndarray) and array.size and (call.name, key) not in tried
            if is_new and not call.name.startswith("scipy."):
                tried.add((call.name, key))
                # Some parts are checked by the object that holds them, so the whole is built.
                for spoiled in np.full(array.shape, np.nan), np.stack([array, array]):
                    with (
                        mock.patch.dict(call.arguments, {key: spoiled}),
                        pytest.raises(ValueError, match=r"^in '"),
                    ):
                        build(root)
    assert len(tried) > 40


@pytest.mark.parametrize(
    ("name", "form", "key", "spoil"),
    [
        ("checkerboard", "grid-draws", "masses", lambda a: a * [1, 2]),
        ("smooth-predictive", "grid-draws", "x_edges", lambda a: a[::-1]),
        ("smooth-posterior", "smooth-draws", "degree", lambda degree: degree + 1),
        ("series-posterior", "series-draws", "coefficients", lambda a: a + 1),
        ("series-posterior", "intervals", "high", lambda a: a + 1),
        ("brownian-posterior", "brownian-draws", "cells", lambda cells: cells - 1),
        ("permutation-posterior", "permutation-draws", "ends", lambda a: a + 10**6),
        ("permutation-random-k", "random-size-draws", "which", lambda a: a + 3),
        ("pair-posterior", "bridge-draws", "levels", lambda a: a[:, ::-1]),
        ("pair-posterior", "Posterior", "seed", lambda seed: -1),
        ("dirichlet", "DirichletProcess", "concentration", lambda law: -1.0),
    ],
)
def test_arguments_that_break_a_form_are_refused(name, form, key, spoil):
    call = next(call for call in calls_in(describe(specimen(name))) if call.name == form)
    spoiled = call.arguments | {key: spoil(call.arguments[key])}
    with pytest.raises(ValueError, match=form):
        build(dataclasses.replace(call, arguments=spoiled))


class Shifted(fb.RandomMargin):
    def __init__(self, sd):
        if not sd > 0:
            raise ValueError("sd must be positive")
        self.sd = sd

    def sample(self, y, rng):
        return stats.Normal(mu=rng.normal(y.sum() / (1 + len(y)), 0.1), sigma=self.sd)


def test_a_margin_of_your_own_is_saved_with_its_values_and_draws(tmp_path):
    declare("test.Shifted", Shifted, ["sd"])
    few = {"draws": 3, "chains": 1, "rng": 0}
    alone = Shifted(2.0).update(Y, **few)
    for obj in alone, fb.Joint(fb.Independence(), (None, alone)).update(X, Y, **few):
        fb.save(obj, tmp_path / "own")
        assert answers(fb.load(tmp_path / "own")) == answers(obj)


def test_an_earlier_version_of_a_form_is_upgraded(tmp_path):
    declare(
        "test.Shifted",
        Shifted,
        lambda margin: {"variance": margin.sd**2},
        lambda variance: Shifted(variance**0.5),
    )
    fb.save(Shifted(3.0), tmp_path / "old")
    declare("test.Shifted", Shifted, ["sd"], upgrades=[lambda old: {"sd": old["variance"] ** 0.5}])
    fb.save(fb.load(tmp_path / "old"), tmp_path / "new")
    assert fb.load(tmp_path / "new").sd == 3
    declare("test.Shifted", Shifted, ["sd"])
    with pytest.raises(ValueError, match=r"version 2 of 'test\.Shifted'.*upgrade"):
        fb.load(tmp_path / "new")


def test_what_would_not_load_is_not_saved(tmp_path):
    declare("test.Shifted", Shifted, lambda margin: {"sd": -margin.sd})
    with pytest.raises(ValueError, match=r"would not load.*sd must be positive"):
        fb.save(Shifted(1.0), tmp_path / "own")
    assert not list(tmp_path.iterdir())
    with pytest.raises(ValueError, match="form of another class"):
        declare("Smooth", Shifted)
