import copy
import io
import json
import zipfile
from dataclasses import replace
from functools import partial

import pandas as pd
import pytest

import pgm_dask as pgm
from pgm_dask.core.model_file import to_bytes

LEARNERS = {
    "bn": pgm.learn_bn,
    "bn of trees": partial(pgm.learn_bn, cpd="tree", ensemble=2),
    "dn": pgm.learn_dn,
    "jpt": pgm.learn_jpt,
    "jpts": partial(pgm.learn_jpt, ensemble=2),
    "clusters": pgm.learn_clusters,
}


@pytest.mark.parametrize("learn", LEARNERS.values(), ids=list(LEARNERS))
def test_a_loaded_model_gives_identical_answers(learn, penguins, tmp_path):
    rows = penguins.assign(
        seen=pd.date_range("2007", periods=len(penguins), freq="7h", tz="Antarctica/Palmer"), code="1"
    )
    model = learn(rows, missing_as_state=["sex"])
    model.save(tmp_path / "first.pgm")
    loaded = pgm.load(tmp_path / "first.pgm")
    loaded.save(tmp_path / "second.pgm")
    assert type(loaded) is type(model)
    assert (loaded.settings, loaded.chosen) == (model.settings, model.chosen)
    pd.testing.assert_frame_equal(loaded.sample(50), model.sample(50), check_exact=True)
    pd.testing.assert_frame_equal(loaded.predict_proba(rows, "sex"), model.predict_proba(rows, "sex"), check_exact=True)
    assert (tmp_path / "first.pgm").read_bytes() == (tmp_path / "second.pgm").read_bytes()


@pytest.fixture
def saved(tmp_path):
    pgm.learn_bn(pd.DataFrame({"a": [0, 1, 1]})).save(tmp_path / "model.pgm")
    return tmp_path / "model.pgm"


def test_a_file_cut_short_is_refused(saved):
    content = saved.read_bytes()
    for length in range(0, len(content), 13):
        saved.write_bytes(content[:length])
        with pytest.raises(pgm.ModelFileError, match=r"model\.pgm is damaged"):
            pgm.load(saved)


def test_a_changed_byte_is_refused_or_changes_nothing(saved, tmp_path):
    content, refused = saved.read_bytes(), 0
    for index, byte in enumerate(content):
        saved.write_bytes(content[:index] + bytes([byte ^ 0x55]) + content[index + 1 :])
        try:
            pgm.load(saved).save(tmp_path / "again.pgm")
        except pgm.ModelFileError:
            refused += 1
        else:
            assert (tmp_path / "again.pgm").read_bytes() == content
    assert refused > len(content) / 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "version 99.*Upgrade"),
        ({"records": [{"name": "os.system", "fields": {}}]}, "not a pgm-dask model"),
        ({"model": {"record": 0}}, "holds no model"),
    ],
)
def test_a_newer_or_foreign_file_is_refused(saved, change, message):
    old = zipfile.ZipFile(io.BytesIO(saved.read_bytes()))
    with zipfile.ZipFile(saved, "w") as new:
        new.writestr("model.json", json.dumps(json.loads(old.read("model.json")) | change))
        new.writestr("arrays.bin", old.read("arrays.bin"))
    with pytest.raises(pgm.ModelFileError, match=message):
        pgm.load(saved)


def test_a_place_that_cannot_be_written_is_named(saved):
    with pytest.raises(pgm.ModelFileError, match=r"Cannot write.*inside\.pgm"):
        pgm.load(saved).save(saved / "inside.pgm")


def test_the_bytes_do_not_depend_on_which_equal_parts_are_one_object(penguins):
    model = pgm.learn_jpt(penguins)
    apart = replace(model, _training=copy.deepcopy(model._training), _tree=copy.deepcopy(model._tree))
    twice, once = (pgm.Mixture((model, own), (0.5, 0.5), model._training) for own in (apart, model))
    assert to_bytes(twice) == to_bytes(once)
