"""Files that earlier releases wrote open whole, and answer as they did."""

import json
import warnings

import numpy as np
import pytest
from storage.format2_specimens import FOLDER, after_update
from storage.specimens import FIXTURES, answers, lasting_answers

import frechetbayes as fb
from frechetbayes.storage import container, format2

MORE = json.loads((FOLDER / "answers.json").read_text())

#: The classes of format 2 that no public object could bring into a file. The first two held a
#: function, one was abstract, and the rest lived only in caches or while a question was answered.
NEVER_WRITTEN = {
    *("random-density", "dependent-coefficients", "centred-margin", "ranks", "joint-draws"),
    *("seating", "seating-concentration", "family-grid", "transposed-grid", "uniform"),
}

#: A posterior of each kind that is quick to update and to weigh. The rest are slow tests.
QUICK = "series", "counted-joint", "many-rows", "posterior-in-joint", "independent-unknown"
POSTERIORS = [
    pytest.param(name, marks=[] if name in QUICK else pytest.mark.slow)
    for name, record in MORE.items()
    if "update" in record
]


@pytest.mark.parametrize(
    ("folder", "name", "expected"),
    [
        pytest.param(folder, name, expected, id=f"{folder.name}-{name}")
        for folder in sorted(FIXTURES.glob("version-*"))
        for name, expected in json.loads((folder / "answers.json").read_text()).items()
    ],
)
def test_the_files_of_every_version_open_and_answer_as_they_did(folder, name, expected):
    got = lasting_answers(name, fb.load(folder / f"{name}.fb"))
    np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-7, err_msg=name)


@pytest.mark.parametrize("name", MORE)
def test_further_files_of_format_2_answer_as_they_did_and_can_be_saved_again(name, tmp_path):
    loaded, record = fb.load(FOLDER / f"{name}.fb"), MORE[name]
    fb.save(loaded, tmp_path / name)
    again = fb.load(tmp_path / name)
    assert (type(again), repr(again)) == (type(loaded), repr(loaded))
    assert record["size"] is None or len(loaded) == len(again) == record["size"]
    if "answers" in record:
        got = answers(loaded, sample=False)
        np.testing.assert_allclose(got, record["answers"], rtol=1e-5, atol=1e-7)
        assert answers(again, sample=False) == got


@pytest.mark.parametrize("name", POSTERIORS)
def test_a_posterior_of_format_2_keeps_its_evidence_and_learns_more(name):
    post, record = fb.load(FOLDER / f"{name}.fb"), MORE[name]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fb.ModelWarning)
        mean, sd, mcse = after_update(post, record["update"]["data"])
    evidence, error = record["evidence"]
    assert abs(post.log_evidence - evidence) <= 4 * np.hypot(error, post.log_evidence_error) + 1e-9
    old_mean, old_sd, old_mcse = record["update"]["answer"]
    assert abs(mean - old_mean) <= 4 * np.hypot(mcse, old_mcse)
    assert abs(sd - old_sd) <= 4 * np.hypot(mcse, old_mcse)


def test_the_fixtures_hold_every_tag_of_format_2():
    held = set()
    for path in FOLDER.parent.rglob("*.fb"):
        with container.opened(path, 2) as contents:
            held |= {
                node["class"] for node in json.loads(contents.header)["nodes"] if "class" in node
            }
    tags = json.loads((FOLDER.parent / "schema.json").read_text()).keys()
    assert held == tags - NEVER_WRITTEN
    assert held <= format2.TAGS.keys()
