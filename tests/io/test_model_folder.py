import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import tapereader as tr
from tapereader.io import model_folder
from tapereader.io.model_folder import read_model, write_model


@pytest.fixture
def folder(tmp_path):
    write_model(tmp_path / "model", "auction", {"n": 1}, {"trees.txt": b"one", "bands.txt": b"two"})
    return tmp_path / "model"


@pytest.mark.parametrize("damage", ["changed", "cut", "missing"])
@pytest.mark.parametrize("name", ["manifest", "trees", "bands"])
def test_a_damaged_file_is_refused_by_name(folder, name, damage):
    (file,) = folder.glob(f"{name}.*")
    content = file.read_bytes()
    file.unlink()
    if damage != "missing":
        file.write_bytes(content[:-1] if damage == "cut" else content.replace(b"o", b"0", 1))
    with pytest.raises(tr.InputError, match=file.name):
        read_model(folder)


def test_edited_metadata_is_refused(folder):
    manifest = folder / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"n": 1', '"n": 2'))
    with pytest.raises(tr.InputError, match="was edited"):
        read_model(folder)


def test_a_newer_format_is_refused(folder):
    manifest = folder / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    with pytest.raises(tr.InputError, match=r"manifest\.json has format version 99.*Upgrade"):
        read_model(folder)


def test_a_new_model_replaces_the_old_but_not_the_users_notes(folder):
    (folder / "notes.txt").write_text("mine")
    write_model(folder, "identify", {}, {"trees.txt": b"new"})
    assert read_model(folder).files == {"trees.txt": b"new"}
    assert sorted(it.name.split(".")[0] for it in folder.glob("[!.]*")) == [
        "manifest",
        "notes",
        "trees",
    ]


@pytest.mark.parametrize("name", ["thesis.tex", "manifest.json"])
def test_an_unrelated_folder_is_never_replaced(tmp_path, name):
    (tmp_path / name).write_text("{}")
    for path in (tmp_path, tmp_path / name):
        with pytest.raises(tr.InputError):
            write_model(path, "auction", {}, {})
    assert (tmp_path / name).read_text() == "{}"


@pytest.mark.parametrize("files_written", [0, 1, 2])
def test_a_write_that_stops_at_any_point_leaves_the_old_model(folder, monkeypatch, files_written):
    atomic_file, calls = model_folder.outputs.atomic_file, []

    def failing(path):
        if len(calls) == files_written:
            raise OSError(28, "No space left on device")
        calls.append(path)
        return atomic_file(path)

    monkeypatch.setattr(model_folder.outputs, "atomic_file", failing)
    with pytest.raises(OSError, match="No space"):
        write_model(folder, "auction", {"n": 2}, {"trees.txt": b"1", "bands.txt": b"2"})
    assert read_model(folder).files == {"trees.txt": b"one", "bands.txt": b"two"}


def test_rival_writers_and_a_reader_always_meet_one_whole_model(tmp_path):
    def write_and_read(number):
        write_model(tmp_path / "model", "auction", {"n": number}, {"a.txt": b"%d" % number})
        stored = read_model(tmp_path / "model")
        return int(stored.files["a.txt"]) == stored.metadata["n"]

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(write_and_read, range(40)))
    assert len(list((tmp_path / "model").glob("[!.]*"))) == 2
