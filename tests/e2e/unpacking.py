"""Runs `stockade-image unpack`, and describes the trees that it and umoci make."""

import itertools
import os
import shutil
import stat
from pathlib import Path
from typing import NamedTuple

import images
import pytest
from conftest import PROGRAMS

HELPER = Path(PROGRAMS["stockade"]).parent / "libexec/stockade/stockade-image"


class Node(NamedTuple):
    mode: str  # as ls shows it
    owner: tuple
    mtime: int | None  # in nanoseconds; None if it is the time of unpacking
    content: bytes | str | None
    names: tuple  # all its hard links
    xattrs: dict


def describe(top):
    """{path: Node}, where the top is "."."""
    paths = [top, *(Path(at, name) for at, dirs, rest in os.walk(top) for name in dirs + rest)]
    found = {str(path.relative_to(top)): (path, path.lstat()) for path in paths}
    names = {}
    for name, (_, status) in sorted(found.items()):
        names.setdefault(status.st_ino, []).append(name)
    tree = {}
    for name, (path, status) in found.items():
        read = {stat.S_IFREG: Path.read_bytes, stat.S_IFLNK: os.readlink}
        tree[name] = Node(
            stat.filemode(status.st_mode),
            (status.st_uid, status.st_gid),
            None if abs(status.st_mtime - status.st_ctime) < 3600 else status.st_mtime_ns,
            read.get(stat.S_IFMT(status.st_mode), lambda _: None)(path),
            tuple(names[status.st_ino]),
            {
                key: os.getxattr(path, key, follow_symlinks=False)
                for key in os.listxattr(path, follow_symlinks=False)
                if key != "security.selinux"
            },
        )
    return tree


class Unpacker:
    """Root unpacks with owners, and an ordinary user with --one-id."""

    def __init__(self, stockade, helper):
        self.stockade, self.helper = stockade, helper
        self.one_id = stockade.user.uid != 0
        self._numbers = itertools.count()
        self.top = None  # of the last tree

    def image(self, *layers, **options):
        folder = self.stockade.folder(f"layout{next(self._numbers)}")
        image = images.layout(folder, layers, **options)
        self.stockade.own(image.blobs / "sha256")
        return image

    def spawn(self, image, top=None, one_id=False, **options):
        self.top = top or self.stockade.folder(f"tree{next(self._numbers)}")
        flags = ["--one-id"] * (one_id or self.one_id)
        return self.stockade.spawn_program(
            self.helper, "unpack", image.blobs, image.digest, self.top, *flags, **options
        )

    def answer(self, image, **options):
        outcome = self.spawn(image, **options).finish()
        assert (outcome.status, outcome.stderr) == ("error" in outcome.json(), "")
        return outcome.json()

    def tree(self, *layers, **options):
        """Unpacks an Image or layers, checks the answer's figures, and describes the result."""
        answer = self.answer(self._as_image(layers), **options)
        assert "error" not in answer, answer
        tree = describe(self.top)
        contents = {node.names: node.content for node in tree.values() if node.mode[0] == "-"}
        assert answer == {"bytes": sum(map(len, contents.values())), "files": len(tree) - 1}
        return tree

    def error(self, *layers, **options):
        return self.answer(self._as_image(layers), **options)["error"]

    def by_umoci(self, image):
        top = self.stockade.dir / f"umoci{next(self._numbers)}"
        flags = ["--rootless"] * self.one_id
        reference = f"{image.folder}:{image.tag}"
        outcome = self.stockade.program("umoci", "raw", "unpack", *flags, "--image", reference, top)
        assert outcome.status == 0, outcome.stderr
        return describe(top)

    def _as_image(self, layers):
        return layers[0] if isinstance(layers[0], images.Image) else self.image(*layers)


@pytest.fixture(name="unpacker")
def make_unpacker(stockade, stage):
    if not HELPER.exists():
        pytest.skip("this build has no stockade-image")
    helper = stage / "stockade-image"
    if not helper.exists():
        shutil.copy(HELPER, helper)
    return Unpacker(stockade, helper)
