import errno
import os
import stat
import threading

import pytest

from codec.errors import InputError
from codec.output import check_output, whole_files, whole_folder


def names(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


def test_files_appear_together_with_ordinary_permissions(tmp_path):
    targets = [tmp_path / "new/deep/a.img", tmp_path / "new/deep/a.hdr"]
    with whole_files(*targets) as drafts:
        for draft in drafts:
            draft.write_text(draft.suffix)
        assert not any(target.exists() for target in targets)
    assert [target.read_text() for target in targets] == [".img", ".hdr"]
    assert names(tmp_path / "new/deep") == ["a.hdr", "a.img"]
    (tmp_path / "plain").touch()
    assert targets[0].stat().st_mode == (tmp_path / "plain").stat().st_mode


@pytest.mark.parametrize(
    ("failure", "seen", "message"),
    [
        (KeyboardInterrupt(), KeyboardInterrupt, None),
        (RuntimeError("bug"), RuntimeError, "bug"),
        (OSError(errno.ENOSPC, "full"), InputError, "no room on the disk"),
    ],
)
def test_a_failure_leaves_everything_as_it_was(tmp_path, failure, seen, message):
    old = tmp_path / "old"
    old.write_text("kept")
    with pytest.raises(seen, match=message), whole_files(old, tmp_path / "a/b/c") as drafts:
        drafts[0].write_text("half")
        raise failure
    assert names(tmp_path) == ["old"]
    assert old.read_text() == "kept"


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_is_recognised_through_links(tmp_path, link):
    source = tmp_path / "scene.npy"
    source.write_text("data")
    link(source, tmp_path / "alias")
    with pytest.raises(InputError, match="would replace the input"):
        check_output(tmp_path / "alias", [source])


@pytest.mark.parametrize("data", ["scene.dat", "scene", "scene.IMG"])
def test_an_envi_input_is_both_its_files(tmp_path, data):
    files = [tmp_path / "scene.hdr", tmp_path / data]
    for file in files:
        file.write_text("x")
    for target, source in (files, files[::-1]):
        with pytest.raises(InputError, match="would replace the input"):
            check_output(target, [source])


def test_a_stream_with_the_same_stem_does_not_guard_its_decoded_cube(tmp_path):
    for name, size in {"scene.bin": 5, "scene.hdr": 9, "scene.img": 500}.items():
        (tmp_path / name).write_bytes(bytes(size))
    with whole_files(tmp_path / "scene.hdr", inputs=[tmp_path / "scene.bin"]) as (draft,):
        draft.write_text("again")
    assert (tmp_path / "scene.hdr").read_text() == "again"


def test_impossible_targets(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="is a folder"):
        check_output(tmp_path)
    with pytest.raises(InputError, match="is a file"):
        check_output(tmp_path / "file/below")
    with pytest.raises(InputError, match="cannot write"):
        check_output(tmp_path / ("long" * 100))
    with pytest.raises(InputError, match="not a folder"), whole_folder(tmp_path / "file"):
        pass


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe, received = tmp_path / "pipe", []
    os.mkfifo(pipe)
    reader = threading.Thread(target=lambda: received.append(pipe.read_text()), daemon=True)
    reader.start()
    with whole_files(pipe) as (draft,):
        draft.write_text("through")
    reader.join(5)
    assert received == ["through"]
    assert stat.S_ISFIFO(pipe.stat().st_mode)


def test_a_link_stays_a_link(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "elsewhere")
    with whole_files(tmp_path / "link") as (draft,):
        draft.write_text("new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "elsewhere").read_text() == "new"


def test_a_folder_keeps_its_other_files(tmp_path):
    (tmp_path / "notes").write_text("mine")
    (tmp_path / "core.v").write_text("old")
    with whole_folder(tmp_path) as draft:
        (draft / "core.v").write_text("new")
        (draft / "vectors").mkdir()
        (draft / "vectors/in").touch()
    assert names(tmp_path) == ["core.v", "notes", "vectors", "vectors/in"]
    assert (tmp_path / "core.v").read_text() == "new"


def test_a_folder_gets_nothing_if_one_file_would_replace_an_input(tmp_path):
    model = tmp_path / "model"
    model.write_text("mine")
    with pytest.raises(InputError, match="input"), whole_folder(tmp_path, [model]) as draft:
        (draft / "a").touch()
        (draft / "model").touch()
    assert names(tmp_path) == ["model"]
    assert model.read_text() == "mine"


def test_a_link_to_an_inputs_header_is_refused(tmp_path):
    for name in ("scene.hdr", "scene.img"):
        (tmp_path / name).write_text("x")
    (tmp_path / "alias").symlink_to(tmp_path / "scene.hdr")
    with pytest.raises(InputError, match="would replace the input"):
        check_output(tmp_path / "alias", [tmp_path / "scene.img"])


def test_a_folder_is_not_listed_for_each_of_many_inputs(tmp_path, monkeypatch):
    *inputs, target = [tmp_path / f"pass.{n}.bin" for n in range(50)] + [tmp_path / "pass.hdr"]
    for file in (*inputs, target):
        file.touch()
    listed, listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda path: listed.append(path) or listdir(path))
    check_output(target, inputs)
    assert len(listed) <= 1
