"""Small OCI images, built from lists of tar entries.

    image = layout(folder, [[*busybox(), file("etc/motd", "hello")], [whiteout("etc/motd")]])
    stockade.run("--image", image.reference, "--", "ls", "/etc")

A layer is a list of entries, or the bytes of a tar archive. The same input gives the same digests.
"""

import functools
import gzip
import hashlib
import io
import json
import platform
import posixpath
import shutil
import subprocess
import tarfile
from dataclasses import dataclass
from pathlib import Path

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
MTIME = 1_600_000_000
INDEX_TYPE = "application/vnd.oci.image.index.v1+json"
MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json"
CONFIG_TYPE = "application/vnd.oci.image.config.v1+json"
LAYER_TYPE = "application/vnd.oci.image.layer.v1.tar"
TAG_KEY = "org.opencontainers.image.ref.name"


def entry(kind, path, data=b"", *, mode=0o644, xattrs=None, **fields):
    """A tar header and its contents. `fields` are TarInfo's: uid, gid, mtime and so on."""
    header = tarfile.TarInfo(path)
    header.type, header.mode, header.size, header.mtime = kind, mode, len(data), MTIME
    header.pax_headers = {f"SCHILY.xattr.{name}": value for name, value in (xattrs or {}).items()}
    for name, value in fields.items():
        setattr(header, name, value)
    return header, data


def file(path, data=b"", **fields):
    return entry(tarfile.REGTYPE, path, data.encode() if isinstance(data, str) else data, **fields)


def folder(path, mode=0o755, **fields):
    return entry(tarfile.DIRTYPE, path, mode=mode, **fields)


def symlink(path, target, **fields):
    return entry(tarfile.SYMTYPE, path, mode=0o777, linkname=target, **fields)


def hard_link(path, target, **fields):
    return entry(tarfile.LNKTYPE, path, linkname=target, **fields)


def fifo(path, **fields):
    return entry(tarfile.FIFOTYPE, path, **fields)


def device(path, major, minor, **fields):
    return entry(tarfile.CHRTYPE, path, devmajor=major, devminor=minor, **fields)


def whiteout(path):
    """Removes `path` of the layers below."""
    parent, name = posixpath.split(path)
    return file(posixpath.join(parent, ".wh." + name))


def opaque(path):
    """Removes all that the layers below have in the folder `path`."""
    return file(posixpath.join(path, ".wh..wh..opq"))


def tar(entries, tar_format=tarfile.PAX_FORMAT):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=tar_format) as archive:
        for header, data in entries:
            archive.addfile(header, io.BytesIO(data))
    return out.getvalue()


def compress(data, compression):
    """`compression` is "gzip", "zstd" or None."""
    if compression == "zstd":
        return subprocess.run(["zstd", "-1"], input=data, capture_output=True, check=True).stdout
    return gzip.compress(data, compresslevel=1, mtime=0) if compression else data


def digest_of(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


@dataclass
class Image:
    """One tag of an OCI layout. `digest` is its manifest's."""

    folder: Path
    tag: str
    digest: str

    @property
    def reference(self):
        return f"oci:{self.folder}:{self.tag}"

    @property
    def blobs(self):
        return self.folder / "blobs"

    def blob(self, digest):
        return self.blobs / digest.replace(":", "/")

    @property
    def manifest(self):
        return json.loads(self.blob(self.digest).read_bytes())


def add_blob(path, media_type, data):
    """Stores bytes, or a value as JSON, in the layout at `path`, and returns its descriptor."""
    if not isinstance(data, bytes):
        data = json.dumps(data).encode()
    digest = digest_of(data)
    blob = Path(path, "blobs", *digest.split(":"))
    blob.parent.mkdir(parents=True, exist_ok=True)
    if not blob.exists() or blob.read_bytes() != data:
        blob.write_bytes(data)
    return {"mediaType": media_type, "digest": digest, "size": len(data)}


def add_tag(path, tag, descriptor):
    """Points `tag` of the layout at a stored manifest or index, and keeps the other tags."""
    index = Path(path, "index.json")
    known = json.loads(index.read_text())["manifests"] if index.exists() else []
    manifests = [other for other in known if other["annotations"][TAG_KEY] != tag]
    manifests.append({**descriptor, "annotations": {TAG_KEY: tag}})
    index.write_text(json.dumps({"schemaVersion": 2, "manifests": manifests}))
    Path(path, "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
    return Image(Path(path), tag, descriptor["digest"])


def add_manifest(path, layers, diff_ids, config=None, architecture=ARCHITECTURE):
    """Stores a config and a manifest for layers that are stored already; returns its descriptor."""
    description = {
        "architecture": architecture,
        "os": "linux",
        "config": config or {},
        "rootfs": {"type": "layers", "diff_ids": diff_ids},
    }
    manifest = {
        "schemaVersion": 2,
        "mediaType": MANIFEST_TYPE,
        "config": add_blob(path, CONFIG_TYPE, description),
        "layers": layers,
    }
    return add_blob(path, MANIFEST_TYPE, manifest)


def layout(
    path, layers, config=None, *, tag="latest", compression="gzip", architecture=ARCHITECTURE
):
    """Writes an image into the OCI layout at `path`, which is made if need be.

    `config` has the image's settings, such as {"Env": ["A=1"], "Cmd": ["sh"], "User": "app"}.
    """
    archives = [layer if isinstance(layer, bytes) else tar(layer) for layer in layers]
    media_type = f"{LAYER_TYPE}+{compression}" if compression else LAYER_TYPE
    stored = [add_blob(path, media_type, compress(data, compression)) for data in archives]
    diff_ids = [digest_of(data) for data in archives]
    return add_tag(path, tag, add_manifest(path, stored, diff_ids, config, architecture))


@functools.cache
def busybox():
    """The entries of a tiny system, with the accounts root, app (1000) and nobody."""
    program = Path(shutil.which("busybox"))
    listed = subprocess.run([program, "--list"], capture_output=True, text=True, check=True)
    return (
        *(folder(name) for name in (".", "bin", "dev", "etc", "home", "proc", "sys", "var")),
        folder("root", 0o700),
        folder("tmp", 0o1777),
        folder("home/app", uid=1000, gid=1000),
        file("bin/busybox", program.read_bytes(), mode=0o755),
        *(symlink(f"bin/{name}", "busybox") for name in listed.stdout.split() if name != "busybox"),
        file(
            "etc/passwd",
            "root:x:0:0:root:/root:/bin/sh\n"
            "app:x:1000:1000:app:/home/app:/bin/sh\n"
            "nobody:x:65534:65534:nobody:/nonexistent:/bin/false\n",
        ),
        file("etc/group", "root:x:0:\nstaff:x:50:app\napp:x:1000:\nnogroup:x:65534:\n"),
    )


def busybox_image(path, *layers, config=None, **options):
    """A runnable image: busybox(), and then `layers`. Its command is sh unless `config` says."""
    settings = {"Env": ["PATH=/bin"], "Cmd": ["sh"], **(config or {})}
    return layout(path, [busybox(), *layers], settings, **options)


def borrowing_image(path, *layers, **config):
    """The options for a jail on a tiny image that runs the host's programs, such as Python."""
    links = [symlink(name, f"usr/{name}") for name in ("lib", "lib64")]
    settings = {"Env": ["PATH=/usr/sbin:/usr/bin:/bin"], "Cmd": [], **config}
    made = busybox_image(path, [folder("usr"), *links], *layers, config=settings)
    return "--image", made.reference, "--ro", "/usr"
