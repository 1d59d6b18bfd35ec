import json
from concurrent.futures import ThreadPoolExecutor

import fsspec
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


@pytest.fixture(params=["disk", "s3"])
def place(request, tmp_path):
    if request.param == "disk":
        return tmp_path / "model"
    bucket = request.getfixturevalue("s3")
    fsspec.filesystem("s3").call_s3("put_object", Bucket="bucket", Key="model/", Body=b"")
    return f"{bucket}/model"


def test_of_two_updates_of_one_model_the_later_is_refused(place, tmp_path):
    write_model(place, "auction", {"days": [1]}, {"a.txt": b"1"})
    read = read_model(place).revision
    written = write_model(place, "auction", {"days": [1, 2]}, {"a.txt": b"2"}, read)
    with pytest.raises(tr.InputError, match="was changed by another run"):
        write_model(place, "auction", {"days": [1, 3]}, {"a.txt": b"3"}, read)
    assert read_model(place).files == {"a.txt": b"2"}
    write_model(tmp_path / "elsewhere", "auction", {}, {}, read)
    assert write_model(place, "auction", {}, {}, written) == read_model(place).revision


def test_s3_itself_refuses_an_update_that_loses_a_race(s3, monkeypatch):
    read = write_model(place := f"{s3}/model", "auction", {"n": 1}, {})
    check = model_folder._refuse_if_changed

    def overtaken(*arguments):
        check(*arguments)
        monkeypatch.setattr(model_folder, "_refuse_if_changed", check)
        write_model(place, "auction", {"n": 2}, {})

    monkeypatch.setattr(model_folder, "_refuse_if_changed", overtaken)
    with pytest.raises(tr.InputError, match="was changed by another run"):
        write_model(place, "auction", {"n": 3}, {}, read)
    assert read_model(place).metadata == {"n": 2}
