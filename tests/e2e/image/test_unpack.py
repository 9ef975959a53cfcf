"""What `stockade-image unpack` makes of well-formed layers."""

import gzip
import os
import posixpath
import random
import shutil
import struct
import subprocess
import tarfile

import images
import pytest
from images import MTIME, device, fifo, file, folder, hard_link, opaque, symlink, whiteout
from unpacking import make_unpacker  # noqa: F401

needs_umoci = pytest.mark.skipif(not shutil.which("umoci"), reason="umoci is not installed")
ODD_NAMES = [os.fsdecode(b"caf\xe9\xff"), "cafe\u0301", "caf\u00e9", "a\nb", "._x", "n" * 255]


def contents(tree):
    return {name: node.content for name, node in tree.items() if name != "."}


@pytest.mark.parametrize("compression", ["gzip", "zstd", None])
def test_each_compression(unpacker, compression):
    data = random.Random(1).randbytes(5_000_000)  # more than the decompressor runs ahead
    again = [file("again", "1")]
    layers = [again, [file("big", data), whiteout("again")], b"", [], again]
    tree = unpacker.tree(unpacker.image(*layers, compression=compression))
    assert contents(tree) == {"big": data, "again": b"1"}


def test_gzip_in_several_members_with_padding(unpacker, monkeypatch):
    def compress(data, _):
        return gzip.compress(data[:700]) + gzip.compress(data[700:]) + bytes(300_000)

    monkeypatch.setattr(images, "compress", compress)
    assert contents(unpacker.tree([file("a", "1")], [file("b", "2")])) == {"a": b"1", "b": b"2"}


def test_no_layers(unpacker):
    assert unpacker.tree(unpacker.image())["."].mode == "drwxr-xr-x"


@pytest.mark.only("root")
def test_owners_and_modes(unpacker):
    tree = unpacker.tree(
        [
            folder("shared", 0o2775, gid=50),
            file("shared/su", mode=0o6755, uid=7, gid=8),
            file("shared/missing/parent"),
            folder("closed", 0, uid=65535),
            file("closed/shadow", "secret", mode=0, gid=42),
            folder("tmp", 0o1777),
            symlink("link", "tmp", uid=3, gid=4),
            fifo("pipe", mode=0o620, uid=5),
            file("far", mode=0o6755, uid=65536, gid=9),
            file("farther", mode=0o2755, uid=1, gid=2**32),
        ]
    )
    assert {name: (node.mode, *node.owner) for name, node in tree.items()} == {
        ".": ("drwxr-xr-x", 0, 0),
        "shared": ("drwxrwsr-x", 0, 50),
        "shared/su": ("-rwsr-sr-x", 7, 8),
        "shared/missing": ("drwxr-xr-x", 0, 0),
        "shared/missing/parent": ("-rw-r--r--", 0, 0),
        "closed": ("d---------", 65535, 0),
        "closed/shadow": ("----------", 0, 42),
        "tmp": ("drwxrwxrwt", 0, 0),
        "link": ("lrwxrwxrwx", 3, 4),
        "pipe": ("prw--w----", 5, 0),
        "far": ("-rwxr-sr-x", 65534, 9),
        "farther": ("-rwxr-xr-x", 1, 65534),
    }


def test_one_id_leaves_a_tree_that_its_owner_can_read_and_remove(unpacker, stockade):
    lower = [folder(".", 0o555), folder("d", 0, uid=5), file("d/f", "1", mode=0, uid=6, gid=7)]
    upper = [file("d/g", mode=0o4555, xattrs={"user.a": "b"})]
    tree = unpacker.tree(lower, upper, one_id=True, umask=0o777)
    assert [node.mode for _, node in sorted(tree.items())] == [
        *("drwxr-xr-x", "drwx------", "-r--------", "-r-sr-xr-x")
    ]
    assert {node.owner for node in tree.values()} == {(stockade.user.uid, stockade.user.gid)}
    assert stockade.program("cat", unpacker.top / "d/f").ok() == "1"
    stockade.program("rm", "-rf", unpacker.top).ok()


def test_the_folder_passes_on_no_acl(unpacker, stockade):
    top = stockade.folder("top")
    entries = [(1, 7, 0), (2, 7, 12345), (4, 0, 0), (0x10, 7, 0), (0x20, 0, 0)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    os.setxattr(top, "system.posix_acl_default", acl)
    node = unpacker.tree([file("d/f")], top=top)["d/f"]
    assert (node.mode, node.xattrs) == ("-rw-r--r--", {})


def test_times_outlast_later_changes_to_a_folder(unpacker):
    lower = [
        *(folder(".", mtime=1), folder("a", mtime=2), folder("b", mtime=3)),
        *(file("a/module.py", mtime=MTIME + 0.25), file("b/gone"), symlink("a/link", "x", mtime=0)),
    ]
    tree = unpacker.tree(lower, [whiteout("b/gone"), fifo("a/pipe", mtime=-5), folder("c")])
    assert {name: node.mtime / 10**9 for name, node in tree.items()} == {
        ".": 1,
        "a": 2,
        "b": 3,
        "c": MTIME,
        "a/module.py": MTIME + 0.25,
        "a/link": 0,
        "a/pipe": -5,
    }


def test_hard_links(unpacker):
    lower = [file("a", "old", mode=0o755), hard_link("d/b", "./a"), hard_link("a", "a")]
    middle = [hard_link("c", "/d/b"), symlink("s", "a"), hard_link("t", "s")]
    tree = unpacker.tree(lower, middle, [file("a", "new")])
    assert (tree["a"].content, tree["a"].names) == (b"new", ("a",))
    assert (tree["c"].content, tree["c"].names) == (b"old", ("c", "d/b"))
    assert tree["c"].mode == "-rwxr-xr-x"
    assert (tree["t"].content, tree["t"].names) == ("a", ("s", "t"))


def test_symlinks_on_the_way_resolve_inside_the_tree(unpacker):
    lower = [
        *(folder("usr/lib"), symlink("lib", "usr/lib"), symlink("usr/lib64", "/lib/../lib")),
        *(file("usr/lib/old"), symlink("run", "var/run")),
    ]
    upper = [file("usr/lib64/a", "1"), hard_link("b", "lib/a"), whiteout("lib/old"), file("run/c")]
    assert contents(unpacker.tree(lower, upper)) == {
        "lib": "usr/lib",
        "usr/lib64": "/lib/../lib",
        "run": "var/run",
        **dict.fromkeys(["usr", "usr/lib", "var", "var/run"]),
        "usr/lib/a": b"1",
        "b": b"1",
        "var/run/c": b"",
    }


@pytest.mark.parametrize("remover", [opaque("d"), whiteout("d")], ids=["opaque", "whiteout"])
def test_a_whiteout_spares_its_own_layer_wherever_it_stands(unpacker, remover):
    lower = [folder("d/sub", 0o700, xattrs={"user.a": "b"}), file("d/sub/old"), file("d/old/x")]
    upper = [folder("d"), file("d/new", "1"), file("d/sub/new", "2"), hard_link("d/link", "kept")]
    for place in range(len(upper) + 1):
        tree = unpacker.tree([*lower, file("kept")], [*upper[:place], remover, *upper[place:]])
        assert set(tree) == {".", "kept", "d", "d/new", "d/link", "d/sub", "d/sub/new"}
        assert (tree["d/sub"].mode, tree["d/sub"].xattrs) == ("drwxr-xr-x", {})


def test_whiteouts_that_remove_nothing(unpacker):
    lower = [file("a/x"), file("b/x"), file("f")]
    upper = [
        *(symlink("a", "b"), whiteout("a/x"), opaque("a"), whiteout("absent/x"), whiteout("f/x")),
        *(folder(".wh..wh.plnk"), file(".wh..wh.plnk/1"), file(".wh..wh.aufs")),
    ]
    assert set(unpacker.tree(lower, upper)) == {".", "a", "b", "b/x", "f"}


def test_an_opaque_top(unpacker):
    assert set(unpacker.tree([file("a/b")], [file("c"), opaque(".")])) == {".", "c"}


KINDS = {
    "file": [file("x", "1")],
    "folder": [folder("x", 0o750), file("x/in/side")],
    "symlink": [symlink("x", "other")],
    "fifo": [fifo("x")],
    "hard link": [hard_link("x", "other/file")],
}


@pytest.mark.parametrize("new", KINDS)
def test_any_type_replaces_any_other(unpacker, new):
    base = [folder("other"), file("other/file", "2")]
    expected = unpacker.tree(base, KINDS[new])
    for old in KINDS.values():
        assert unpacker.tree(base + old, KINDS[new]) == expected
        assert unpacker.tree(base + old + KINDS[new]) == expected


def test_a_missing_parent_replaces_a_file_of_a_lower_layer(unpacker):
    assert contents(unpacker.tree([file("a")], [file("a/b")])) == {"a": None, "a/b": b""}


@pytest.mark.parametrize("tar_format", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT], ids=["pax", "gnu"])
def test_names_keep_their_bytes(unpacker, tar_format):
    deep = "/".join(["d" * 200] * 15)
    entries = [file(name, "1") for name in [*ODD_NAMES, deep]]
    entries += [symlink(f"s{i}", name) for i, name in enumerate(ODD_NAMES)]
    entries += [hard_link(f"h{i}", name, uname="\u00e9") for i, name in enumerate(ODD_NAMES)]
    tree = unpacker.tree(images.tar(entries, tar_format))
    assert tree[deep].content == b"1"
    for i, name in enumerate(ODD_NAMES):
        assert tree[f"s{i}"].content == name
        assert set(tree[name].names) == {name, f"h{i}"}


def test_only_user_attributes_are_kept(unpacker):
    net_raw = os.fsdecode(struct.pack("<5I", 0x2000001, 1 << 13, 0, 0, 0))
    xattrs = {
        "user.note": "a\0b",
        "user.overlay.opaque": "y",
        "user.overlay.redirect": "/etc",
        "trusted.overlay.opaque": "y",
        "security.capability": net_raw,
    }
    lower = [folder("d", xattrs={"user.old": "1"})]
    upper = [folder("d", xattrs=xattrs), file("f", xattrs=xattrs), symlink("s", "f", xattrs=xattrs)]
    tree = unpacker.tree(lower, upper)
    assert tree["d"].xattrs == tree["f"].xattrs == {"user.note": b"a\0b"}
    assert not tree["s"].xattrs


def test_devices_are_left_out(unpacker):
    block = images.entry(tarfile.BLKTYPE, "disk", devmajor=8)
    upper = [device("old", 0, 0), device("null", 1, 3), hard_link("also", "null"), block]
    assert contents(unpacker.tree([file("old")], upper)) == {}


@pytest.mark.parametrize("options", [["-S", "-Hgnu"], ["-S", "-Hpax"], []], ids=str)
def test_zeros_become_holes(unpacker, stockade, options):
    with stockade.file("sparse").open("r+b") as out:
        out.seek(4 << 20)
        out.write(b"middle")
        out.truncate(8 << 20)
    archive = subprocess.check_output(["tar", "-cf-", *options, "sparse"], cwd=stockade.dir)
    assert unpacker.tree(archive)["sparse"].content == (stockade.dir / "sparse").read_bytes()
    assert (unpacker.top / "sparse").stat().st_blocks * 512 < 1 << 20


def random_layers(seed, with_owners):
    """Layers as a builder writes them, over so few names that they often meet."""
    chance = random.Random(seed)

    def fields(least_mode):
        chosen = {
            "mode": chance.randrange(0o10000) | (0 if with_owners else least_mode),
            "mtime": chance.randrange(MTIME),
            "xattrs": {f"user.{chance.choice('ab')}": "v"} if chance.random() < 0.2 else {},
        }
        ids = {"uid": chance.randrange(3), "gid": chance.choice([0, 65535])}
        return chosen | ids if with_owners else chosen

    def fill(parent, entries, files):
        for name in chance.sample("abcde", chance.randrange(1, 5)):
            path = posixpath.join(parent, name)
            kind = chance.choice("dddfffslpwo" if path.count("/") < 3 else "fslpw")
            if kind in "do":
                entries.append(folder(path, **fields(0o700)))
                start = len(entries)
                fill(path, entries, files)
                if kind == "o":
                    entries.insert(chance.choice([start, len(entries)]), opaque(path))
            elif kind == "l" and files:
                entries.append(hard_link(path, chance.choice(files)))
            elif kind == "s":
                entries.append(symlink(path, chance.choice(["/a", "../b", "c/d", "."])))
            elif kind == "p":
                entries.append(fifo(path, **fields(0o400) | {"xattrs": {}}))
            elif kind == "w":
                entries.append(whiteout(path))
            else:
                entries.append(file(path, chance.randbytes(chance.randrange(999)), **fields(0o600)))
                files.append(path)
        return entries

    return [fill("", [folder(".")], []) for _ in range(6)]


@needs_umoci
@pytest.mark.parametrize("seed", range(int(os.environ.get("STOCKADE_TEST_STACKS", "12"))))
def test_random_stacks_come_out_as_with_umoci(unpacker, seed):
    image = unpacker.image(*random_layers(seed, with_owners=not unpacker.one_id))
    assert unpacker.tree(image) == unpacker.by_umoci(image)


@needs_umoci
def test_edge_cases_come_out_as_with_umoci(unpacker):
    lower = [
        *(folder("."), folder("etc"), file("etc/passwd"), folder("tmp", 0o1777)),
        *(folder("usr"), folder("usr/lib"), symlink("lib", "/usr/lib"), symlink("opt", "usr")),
        *(file("lib/a", "1"), hard_link("lib/b", "lib/a"), file("twice", "1"), file("twice", "2")),
        *(file(name) for name in ODD_NAMES),
    ]
    upper = [
        *(hard_link("c", "usr/lib/a"), file("lib/a", "3"), folder("opt"), file("/opt//./x/../y")),
        *(whiteout("lib/b"), file("tmp/missing/z"), file("etc", "4"), whiteout(ODD_NAMES[0])),
        folder("tmp", 0o1777),  # umoci loses the time of a folder in which it makes a parent
    ]
    image = unpacker.image(lower, upper)
    assert unpacker.tree(image) == unpacker.by_umoci(image)
