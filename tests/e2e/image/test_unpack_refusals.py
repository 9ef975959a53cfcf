"""`stockade-image unpack` with bad layers and damaged blobs, and its confinement."""

import errno
import gzip
import os
import subprocess
import tarfile
from pathlib import Path

import images
import pytest
from harness import descendants, is_alive, parse_status, proc_text, wait_until
from images import file, folder, hard_link, opaque, symlink, whiteout
from unpacking import describe, make_unpacker  # noqa: F401

BAD_ENTRIES = [
    ([file("../x")], "leads outside"),
    ([file("a/../../x")], "leads outside"),
    ([whiteout("../x")], "leads outside"),
    ([hard_link("a", "../x")], "leads outside"),
    ([hard_link("a", "/etc/passwd")], "not in the image"),
    ([hard_link("a", "absent")], "not in the image"),
    ([folder("d"), hard_link("a", "d")], "hard link to the folder"),
    ([file("d/.wh.")], "names no file"),
    ([file("d/.wh..")], "names no file"),
    ([file(".wh...")], "names no file"),
    ([file(".wh.d/x")], "inside a whiteout"),
    ([symlink(".", "/")], "top must be a folder"),
    ([symlink("a", "")], "without a target"),
    ([file("a"), file("a/b")], "a is not a folder"),
    ([symlink("a", "b"), symlink("b", "a"), file("a/x")], "too many symlinks"),
    ([symlink("a", "./" * 2000), file("a/x")], "too many symlinks"),
    ([file("n" * 256)], "too long"),
    ([file("n" * 256 + "/x")], "longer than 255"),
    ([file("/".join(["n" * 200] * 21))], "longer than 4095"),
    ([file("d/" * 129 + "x")], "128 folders deep"),
    ([symlink("s", "d/" * 100), file("s/" + "d/" * 29 + "x")], "128 folders deep"),
]


def test_bad_entries_are_named(unpacker):
    for entries, cause in BAD_ENTRIES:
        image = unpacker.image(entries)
        error = unpacker.error(image)
        assert cause in error
        assert f"layer {image.manifest['layers'][0]['digest']}: {entries[-1][0].name[:99]}" in error


def test_the_deepest_tree_can_be_removed_again(unpacker):
    assert set(unpacker.tree([file("d/" * 128 + "x")], [whiteout("d")])) == {"."}


def test_no_symlink_leads_outside(unpacker, stockade):
    outside = stockade.file("outside/file", "mine").parent
    before = describe(outside)
    for target in (str(outside), "../outside", "../" * 30 + str(outside)):
        links = [symlink("d", target), symlink("f", f"{target}/file")]
        for entry in (
            *(file("d/file", "x"), file("f", "x"), folder("d", 0o777), folder("d/new")),
            *(whiteout("d/file"), whiteout("d"), opaque("d"), hard_link("h", "f")),
        ):
            unpacker.tree(links, [entry])
        assert "not in the image" in unpacker.error([*links, hard_link("h", "d/file")])
    assert describe(outside) == before


def test_bad_archives(unpacker):
    whole = images.tar([file("a", "x" * 2000), file("b")])
    assert "bad tar archive" in unpacker.error(b"not a tar archive" * 100)
    assert "a: bad tar archive" in unpacker.error(whole[:1000])
    assert "bad tar archive" in unpacker.error(whole[:2560] + b"c" + whole[2561:])
    assert "more than once" in unpacker.error(gzip.compress(whole))
    assert "follow the end" in unpacker.error(whole + bytes(20 << 20))


@pytest.mark.parametrize("compression", ["gzip", "zstd"])
def test_a_blob_that_was_published_cut_short(unpacker, monkeypatch, compression):
    compress = images.compress
    monkeypatch.setattr(images, "compress", lambda *args: compress(*args)[:-200])
    image = unpacker.image([file("a", os.urandom(500_000))], compression=compression)
    assert "cannot decompress" in unpacker.error(image)


def test_a_huge_file_is_refused_before_it_is_written(unpacker, stockade):
    header = tarfile.TarInfo("huge")
    header.size = 65 << 30
    assert "more than 64G" in unpacker.error(header.tobuf())
    os.truncate(stockade.file("sparse"), 65 << 30)
    archive = subprocess.check_output(["tar", "-Scf-", "sparse"], cwd=stockade.dir)
    assert "more than 64G" in unpacker.error(archive)
    assert not os.listdir(unpacker.top)


def test_the_caps_count_all_layers_and_their_headers(unpacker):
    size = {"env": {"STOCKADE_IMAGE_MAX_SIZE": "1M"}}
    layer = [file("a", bytes(600_000))]
    unpacker.tree(layer, **size)
    assert "more than 1M; STOCKADE_IMAGE_MAX_SIZE" in unpacker.error(layer, layer, **size)
    assert "more than 1M" in unpacker.error(
        [file("a", pax_headers={"x": "y" * 9999})] * 200, **size
    )
    entries = {"env": {"STOCKADE_IMAGE_MAX_ENTRIES": "4"}}
    unpacker.tree([file("a/b/c")], [whiteout("a")], **entries)
    assert "more than 4 entries" in unpacker.error([file("a/b/c/d")], [whiteout("a")], **entries)
    assert "MAX_SIZE" in unpacker.error(layer, env={"STOCKADE_IMAGE_MAX_SIZE": "much"})


@pytest.mark.only("ordinary")
def test_the_cap_on_layers(unpacker):
    unpacker.tree(*[b""] * 1024)
    assert "more than 1024 layers" in unpacker.error(*[b""] * 1025)


DAMAGE = {
    "start": lambda data: b"\0" + data[1:],
    "middle": lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:],
    "shorter": lambda data: data[:-9],
    "longer": lambda data: data + b"\0",
}


@pytest.mark.parametrize("part", ["manifest", "config", "layer"])
def test_a_damaged_blob_is_named_and_removed(unpacker, part):
    for damage in DAMAGE.values():
        image = unpacker.image([file("a", os.urandom(2_000_000))], [file("b")], compression=None)
        digest = {
            "manifest": image.digest,
            "config": image.manifest["config"]["digest"],
            "layer": image.manifest["layers"][0]["digest"],
        }[part]
        image.blob(digest).write_bytes(damage(image.blob(digest).read_bytes()))
        assert f"{digest} is damaged" in unpacker.error(image)
        assert f"{digest}: No such file" in unpacker.error(image)


def test_the_config_must_describe_the_layers(unpacker):
    image = unpacker.image([file("a")])
    other = images.digest_of(b"other")
    for diff_ids, cause in [
        ([other], f"config says {other}"),
        ([], "lists 1 layers, but the config 0"),
        ([5], "not sha256:HEX"),
    ]:
        manifest = images.add_manifest(image.folder, image.manifest["layers"], diff_ids)
        assert cause in unpacker.error(images.add_tag(image.folder, "wrong", manifest))


def test_a_folder_with_files_is_left_alone(unpacker, stockade):
    mine = stockade.file("top/mine")
    assert "is not empty" in unpacker.error([file("a")], [opaque(".")], top=mine.parent)
    assert os.listdir(mine.parent) == ["mine"]


def test_a_full_disk(unpacker, stockade):
    top = stockade.folder("top")
    small = stockade.host(f"mount -t tmpfs -o size=1m tmpfs {top}")
    error = unpacker.error([file("a", b"x" * 2_000_000)], top=top, via=small)
    assert "a: cannot write it: No space left" in error


@pytest.mark.parametrize(
    ("call", "cause"),
    [("syncfs", "cannot flush"), ("chroot", "cannot confine"), ("seccomp", "seccomp filter")],
)
def test_it_fails_without(unpacker, stockade, call, cause):
    assert cause in unpacker.error([file("a")], via=stockade.denying(call, errno.EIO))


def test_the_parser_is_confined_and_dies_with_its_caller(unpacker, stockade):
    image = unpacker.image([file("a")])
    blob = image.blob(image.manifest["layers"][0]["digest"])
    blob.unlink()
    os.mkfifo(blob)  # which keeps the unpacking waiting
    process = unpacker.spawn(image, env={"TOKEN": stockade.marker})
    (child,) = wait_until(lambda: descendants(process.pid))

    def threads():
        tasks = os.listdir(f"/proc/{child}/task")
        return [parse_status(proc_text(child, f"task/{task}/status")) for task in tasks]

    filters = int(parse_status(proc_text("self", "status"))["Seccomp_filters"]) + 1
    wait_until(lambda: [int(thread["Seccomp_filters"]) for thread in threads()] == [filters] * 2)
    assert {(int(thread["CapPrm"], 16), thread["NoNewPrivs"]) for thread in threads()} == {
        (0b11011, "1")  # CHOWN, DAC_OVERRIDE, FOWNER and FSETID
    }
    assert os.readlink(f"/proc/{child}/root") == str(unpacker.top)
    held = {os.readlink(path) for path in Path(f"/proc/{child}/fd").iterdir() if path.name != "2"}
    assert {name.partition(":")[0] for name in held} == {str(unpacker.top), "pipe"}
    assert len(held) == 2
    assert stockade.marker not in proc_text(child, "environ")
    process.kill()
    wait_until(lambda: not is_alive(child))
