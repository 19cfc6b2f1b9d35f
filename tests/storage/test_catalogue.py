import dataclasses
import importlib
import inspect
import json
import pkgutil

import numpy as np
import pytest
from storage.specimens import FIXTURES, lasting_answers, schema

import frechetbayes as fb
from frechetbayes.immutable import Immutable
from frechetbayes.storage.archive import format_version
from frechetbayes.storage.catalogue import CLASSES, class_of, tag_of

#: Modules and classes whose objects live only while a question is answered or a sampler runs.
NEVER_STORED = (
    "frechetbayes.draws.binned.BinnedDraws",
    "frechetbayes.immutable",
    "frechetbayes.questions",
)


def classes():
    for found in pkgutil.walk_packages(fb.__path__, "frechetbayes."):
        module = importlib.import_module(found.name)
        for kind in vars(module).values():
            if inspect.isclass(kind) and kind.__module__ == found.name:
                yield kind


def test_every_class_that_holds_state_is_in_the_catalogue():
    missing = [
        place
        for kind in classes()
        if issubclass(kind, Immutable) and not inspect.isabstract(kind) and tag_of(kind) is None
        if not (place := f"{kind.__module__}.{kind.__name__}").startswith(NEVER_STORED)
    ]
    assert not missing, "give each a tag in storage/catalogue.py, or list it in NEVER_STORED"


def test_every_tag_names_its_class():
    for tag in CLASSES:
        kind = class_of(tag)
        assert tag_of(kind) == tag
        assert issubclass(kind, Immutable | tuple) or dataclasses.is_dataclass(kind)


def test_no_stored_class_has_changed_without_a_migration():
    released = json.loads((FIXTURES / f"version-{format_version()}" / "schema.json").read_text())
    now = schema()
    changed = {
        tag: (names, now.get(tag)) for tag, names in released.items() if now.get(tag) != names
    }
    assert not changed, "add a migration to storage/migrations.py, then run specimens.py"


@pytest.mark.parametrize("version", range(1, format_version() + 1))
def test_the_files_of_every_version_open_and_answer_as_they_did(version):
    folder = FIXTURES / f"version-{version}"
    for name, expected in json.loads((folder / "answers.json").read_text()).items():
        got = lasting_answers(name, fb.load(folder / f"{name}.fb"))
        np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-7, err_msg=name)
