"""The model file."""

import contextlib
import errno
import io
import json
import os
import pickle
import re
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamrbf
from streamrbf.storage import file
from tests.support import (
    CLASSES,
    EVERY_CLASS,
    ROOT,
    assert_same_learning,
    classifies,
    damage,
    label,
    learn,
    own_prefixes,
    run_python,
    snapshot,
    stock,
    surface,
    trained,
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.srbf"


def members(model, path):
    model.save(path)
    with np.load(path, allow_pickle=False) as archive:
        return dict(archive)


def rewrite(path, arrays, **header):
    text = json.dumps({**json.loads(arrays["streamrbf"].tobytes()), **header})
    with path.open("wb") as file:
        np.savez(file, **{**arrays, "streamrbf": np.frombuffer(text.encode(), np.uint8)})


@pytest.mark.parametrize("n_rows", [0, 5, 200])
def test_learning_resumes_bit_for_bit(any_class, path, n_rows):
    model = trained(any_class, n_rows, "learn_one", forgetting_factor=0.999, seed=7)
    model.save(str(path))
    loaded = streamrbf.load(path)
    assert (type(loaded), repr(loaded)) == (any_class, repr(model))
    assert_same_learning(learn(loaded, *surface(150, seed=1)), learn(model, *surface(150, seed=1)))


def test_learning_resumes_in_another_process(tmp_path):
    models = {tmp_path / kind.__name__: trained(kind, route="fit") for kind in EVERY_CLASS}
    for path, model in models.items():
        model.save(path)
    code = """
        import sys, streamrbf
        from tests.support import learn, surface
        for path in sys.argv[1:]:
            learn(streamrbf.load(path), *surface(100, seed=1)).save(path)
    """
    run_python(code, *models)
    for path, model in models.items():
        assert_same_learning(streamrbf.load(path), learn(model, *surface(100, seed=1)))


def test_names_keep_their_types(any_class, path):
    names = [1, "1", 2.5, ("a", 1), None, "Größe ✓\n", np.int64(7), "colour=red"]
    model = any_class(categorical=["colour"], ignore=[3])
    random = np.random.default_rng(0)
    for values in random.normal(size=(30, len(names))):
        x = {
            **dict(zip(names, values, strict=True)),
            "colour": random.choice(["red", "blue"]),
            3: "",
        }
        model.learn_one(x, label(model, values[0]))
    model.save(path)
    loaded = streamrbf.load(path)
    assert repr(loaded.features) == repr(model.features)
    assert loaded.predict_one(x) == model.predict_one(x)


def test_the_name_of_a_target_is_kept(single_class, path):
    X, y = surface(20)
    single_class().fit(X, pd.Series(y, name="price")).save(path)
    assert streamrbf.load(path).target_name == "price"


def test_a_name_that_only_pickle_can_hold(single_class, path):
    model = single_class()
    model.learn_one({range(2): 0.5}, 1.0)
    assert pickle.loads(snapshot(model)).features == model.features
    with pytest.raises(TypeError, match="must be text, numbers, dates or tuples"):
        model.save(path)
    assert not list(path.parent.iterdir())


def test_a_subclass_is_saved_as_the_class_that_it_extends(any_single_class, path):
    class Logged(any_single_class):
        pass

    trained(Logged, 20).save(path)
    assert_same_learning(streamrbf.load(path), trained(any_single_class, 20))
    assert type(streamrbf.load(path)) is any_single_class


def test_a_failed_write_leaves_the_last_file_whole(single_class, path, monkeypatch):
    trained(single_class, 20).save(path)
    before = path.read_bytes()

    def fill_the_disk(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fill_the_disk)
    with pytest.raises(OSError, match=r"No space left.*model\.srbf'"):
        trained(single_class, 40).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_save_removes_what_a_killed_one_left(tmp_path):
    path = tmp_path / "model [1].srbf"
    others = {tmp_path / f".{name}.tmp" for name in (f"{path.name}.notes", "other.0123abcd")}
    for other in others:
        other.touch()
    dying = (
        "import os, sys; from streamrbf.storage import file; "
        "file.write_whole(sys.argv[1], lambda file: os._exit(9))"
    )
    for _ in range(2):
        assert subprocess.run([sys.executable, "-c", dying, path]).returncode == 9
        assert len(set(tmp_path.iterdir()) - others) == 1
    CLASSES[0]().save(path)
    assert set(tmp_path.iterdir()) == {path, *others}


def test_a_save_leaves_the_draft_of_a_running_one_alone(path):
    drafts = []

    def fill_while_another_saves(draft):
        drafts.append(draft.name)
        file.write_whole(path, lambda other: other.write(b"quick"))
        draft.write(b"slow")

    file.write_whole(path, fill_while_another_saves)
    assert (len(drafts), path.read_bytes()) == (1, b"slow")
    assert list(path.parent.iterdir()) == [path]


def test_a_save_whose_draft_is_taken_just_before_the_rename_writes_it_again(path, monkeypatch):
    def let_another_save(*_):
        monkeypatch.undo()
        file.write_whole(path, lambda other: other.write(b"quick"))

    monkeypatch.setattr("shutil.copymode", let_another_save)
    file.write_whole(path, lambda file: file.write(b"slow"))
    assert path.read_bytes() == b"slow"
    assert list(path.parent.iterdir()) == [path]


def test_saving_again_keeps_links_and_permissions(path):
    CLASSES[0]().save(path)
    path.chmod(0o600)
    (link := path.with_name("latest")).symlink_to(path)
    trained(CLASSES[0], 20).save(link)
    assert link.is_symlink()
    assert (streamrbf.load(path).n_rows, path.stat().st_mode & 0o777) == (20, 0o600)


def test_a_missing_file_or_folder_is_named(path):
    with pytest.raises(FileNotFoundError, match=r"model\.srbf'"):
        streamrbf.load(path)
    with pytest.raises(FileNotFoundError, match=r"model\.srbf/inner'"):
        CLASSES[0]().save(path / "inner")


def test_foreign_files(path):
    other = io.BytesIO()
    np.savez(other, x=np.zeros(3))
    for content in (b"", b"a,b\n1,2\n", snapshot(CLASSES[0]())):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"model\.srbf.*not a streamrbf model"):
            streamrbf.load(path)
    path.write_bytes(other.getvalue())
    with pytest.raises(ValueError, match="an archive of something else"):
        streamrbf.load(path)


def test_a_newer_format_asks_for_an_upgrade(single_class, path):
    rewrite(path, members(single_class(), path), format=4, parameters={"from the future": []})
    with pytest.raises(ValueError, match=r"format 4, newer .* upgrade streamrbf"):
        streamrbf.load(path)
    with pytest.raises(ValueError, match="upgrade streamrbf"):
        single_class().__setstate__({**single_class().__getstate__(), "format": 4})


class Tripwire:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_loading_runs_no_code(path):
    touched = path.with_name("touched")
    rewrite(path, {**members(CLASSES[0](), path), "changes": np.array([Tripwire(touched)])})
    with pytest.raises(ValueError, match="cannot load"):
        streamrbf.load(path)
    assert not touched.exists()


def test_a_file_cannot_set_attributes(path):
    rewrite(path, members(CLASSES[0](), path), attributes={"dict": [["save", 1]]})
    assert callable(streamrbf.load(path).save)


def names(*columns, array_width=0):
    return {"list": [*({"tuple": list(each)} for each in columns), array_width]}


@pytest.mark.parametrize(
    "header",
    [
        {"class": "load"},
        {"format": "1"},
        {"seed": -1},
        {"parameters": {"dict": []}},
        {"parameters": {"dict": [["absent", "never"]]}},
        {"features": names("a", "a")},
        {"features": names("aa", "aa")},
        {"features": names("ab", "a")},
        {"features": names("ab", "ac")},
        {"features": names("ab", "ab", array_width=-1)},
        {"features": names("ab", "ab", array_width=1.5)},
        {"targets": names("y", "y", array_width=10**12)},
        {"targets": names("", "")},
        {"target_name": {"list": []}},
    ],
    ids=str,
)
def test_a_header_that_does_not_fit_is_refused(path, header):
    rewrite(path, members(stock(streamrbf.Regressor, 20), path), **header)
    with pytest.raises(ValueError, match="cannot load"):
        streamrbf.load(path)


def test_several_targets_do_not_load_as_one(multi_class, path):
    arrays = members(stock(multi_class, 20), path)
    single = getattr(streamrbf, multi_class.__name__.removeprefix("Multi"))
    shared = [[name, value] for name, value in single()._get_params().items()]
    rewrite(path, arrays, **{"class": single.__name__, "parameters": {"dict": shared}})
    with pytest.raises(ValueError, match="one target"):
        streamrbf.load(path)


def test_truncated_and_altered_bytes(single_class, path):
    model = trained(single_class, 30)
    model.save(path)
    content = path.read_bytes()

    @settings(max_examples=40)
    @given(st.integers(0, len(content) - 1), st.integers(1, 255))
    def check(position, bits):
        path.write_bytes(content[:position])
        with pytest.raises(ValueError, match="truncated"):
            streamrbf.load(path)
        path.write_bytes(
            content[:position] + bytes([content[position] ^ bits]) + content[position + 1 :]
        )
        with contextlib.suppress(ValueError):  # a few bytes of a zip file, such as dates, are inert
            assert_same_learning(streamrbf.load(path), model)

    check()


def test_an_array_of_another_shape_or_type_is_refused(any_single_class):
    model = stock(any_single_class, 30)
    state = model.__getstate__()
    prefixes = "" if any_single_class is streamrbf.Regressor else own_prefixes(model)
    for name, array in state["arrays"].items():
        is_tried = array.size and name.startswith(prefixes)
        for changed in [array[None], array.astype(np.complex128)] if is_tried else []:
            blank = object.__new__(any_single_class)
            with pytest.raises(ValueError, match=r"wrong (shape|type)"):
                blank.__setstate__({**state, "arrays": {**state["arrays"], name: changed}})


def test_altered_arrays_are_refused_or_harmless(any_single_class, path, monkeypatch):
    """The bounds run tries every one of these changes, with checks on."""
    stock(any_single_class, 30).save(path)
    state = file.read(path, dict)
    arrays = state["arrays"]

    @settings(max_examples=40)
    @given(st.sampled_from(sorted(arrays)), st.data())
    def check(name, data):
        altered = {**arrays, name: data.draw(st.sampled_from(damage(arrays[name])))}
        # Zipping and unzipping would take most of the time. `test_fuzz.py` alters real files.
        monkeypatch.setattr(file, "_read", lambda _: {**state, "arrays": altered})
        try:
            model = streamrbf.load(path)
        except ValueError as error:
            assert "cannot load" in str(error)
        else:
            ask = model.predict_proba_one if classifies(model) else model.predict_one
            assert np.isfinite(pd.Series(ask({"a": 0.1, "b": 0.2}))).all()

    check()


def test_the_archive_is_as_documented(any_single_class, path):
    arrays = members(stock(any_single_class, 20), path)
    header = json.loads(arrays.pop("streamrbf").tobytes())
    assert list(header) == [
        "format",
        "class",
        "parameters",
        "seed",
        "features",
        "targets",
        "target_name",
        "target_name_was_set",
        "named_rows",
    ]
    no_marks = {"tuple": []}
    assert header["format"] == 3
    assert header["features"] == {"list": [*names("ab", "ab")["list"], no_marks]}
    page = (ROOT / "docs/file-format.md").read_text("utf-8")
    members_listed = set(
        re.findall(r"`(\w+)(?:\.\*)?`", page.split("| member |")[1].split("\n\n")[0])
    )
    assert {name.split(".")[0] for name in arrays} <= members_listed
    assert {array.dtype.kind for array in arrays.values()} <= set("fiu")
    assert zipfile.is_zipfile(path)
