"""Helpers that tests of several modules share."""

import json
from pathlib import Path

import numpy as np
import pytest


def reference_cases(name, *kinds):
    """The cases of a file of exact values, as parameters; all of them unless kinds are named."""
    cases = json.loads((Path(__file__).parent / "reference" / f"{name}.json").read_text())["cases"]
    return [pytest.param(c, id=c["id"]) for c in cases if not kinds or c["kind"] in kinds]


def assert_within(got, expected, error, errors=5):
    """``got`` is within so many standard errors of ``expected``, element by element."""
    miss = np.abs(np.asarray(got) - expected)
    assert np.all(miss <= errors * np.asarray(error) + 1e-10), f"{got} is not {expected} ± {error}"


def assert_mean(law, expected, errors=5):
    """The mean of a law is right to within its own Monte Carlo standard error."""
    assert_within(law.mean(), expected, law.mcse, errors)
