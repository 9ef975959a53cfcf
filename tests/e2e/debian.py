"""A real Debian 12 image and an apt repository for it, built once from the host's own mirror."""

import fcntl
import functools
import hashlib
import http.server
import os
import shutil
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
from images import LAYER_TYPE, add_blob, add_manifest, add_tag, digest_of, file, tar

MIRROR = "mirror.example.com"
PACKAGES = "postgresql nginx sudo fontconfig"

# It runs in the folder to fill. The packages are downloaded, and not installed.
RECIPE = f"""
mmdebstrap --quiet --mode=unshare --variant=minbase \\
    --customize-hook='mkdir -p "$1/debs/partial"' \\
    --customize-hook='APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get install -qq --download-only \\
        -o Dir::Cache::archives="$1/debs" {PACKAGES}' \\
    --customize-hook='rm -r "$1/debs/partial" "$1/debs/lock"' \\
    --customize-hook='sync-out /debs repository' --customize-hook='rm -r "$1/debs"' \\
    bookworm system.tar -
"""


def host_mirror():
    """A line of sources.list for the Debian 12 archive that the host's apt uses."""
    query = ["apt-get", "indextargets", "--format", "deb $(REPO_URI) bookworm main"]
    found = subprocess.run(
        [*query, "Origin: Debian", "Label: Debian"], capture_output=True, text=True, check=True
    )
    return found.stdout.partition("\n")[0]


def write_index(repository):
    with (repository / "Packages").open("wb") as index:
        for number, downloaded in enumerate(sorted(repository.glob("*.deb"))):
            deb = downloaded.rename(repository / f"{number}.deb")  # apt's name may have a %
            data = deb.read_bytes()
            index.write(subprocess.check_output(["dpkg-deb", "--field", deb]))
            place = f"Filename: {deb.name}\nSize: {len(data)}\n"
            index.write(f"{place}SHA256: {hashlib.sha256(data).hexdigest()}\n\n".encode())


def build():
    """Returns the cached folder that has system.tar and repository/."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "stockade-tests")
    done = cache / f"debian-{hashlib.sha256(RECIPE.encode()).hexdigest()[:16]}"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "debian.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if done.exists():
            return done
        if not shutil.which("mmdebstrap") or not (mirror := host_mirror()):
            pytest.skip("building the image takes mmdebstrap, and a Debian mirror that apt knows")
        work = cache / "debian-unfinished"
        shutil.rmtree(work, ignore_errors=True)
        (work / "repository").mkdir(parents=True)
        # A session of its own, because on failure mmdebstrap signals its whole process group.
        options = {"cwd": work, "start_new_session": True, "timeout": 1200}
        subprocess.run(["sh", "-ec", RECIPE], input=mirror.encode(), check=True, **options)
        write_index(work / "repository")
        return work.rename(done)


class Handler(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass


@contextmanager
def debian(layout):
    """Writes the image to `layout` and serves the repository. Yields the options for a jail."""
    cached = build()
    handler = functools.partial(Handler, directory=cached / "repository")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        mirror = f"{MIRROR}:{server.server_port}"
        settings = [
            file("etc/apt/sources.list", f"deb [trusted=yes] http://{mirror}/ ./\n"),
            # As in the published images, an install syncs no file and starts no service.
            file("etc/dpkg/dpkg.cfg.d/speedup", "force-unsafe-io\n"),
            file("usr/sbin/policy-rc.d", "#!/bin/sh\nexit 101\n", mode=0o755),
        ]
        archives = [(cached / "system.tar").read_bytes(), tar(settings)]
        layers = [add_blob(layout, LAYER_TYPE, data) for data in archives]
        manifest = add_manifest(layout, layers, list(map(digest_of, archives)), {"Cmd": ["bash"]})
        image = add_tag(layout, "12", manifest)
        del archives
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield "--image", image.reference, "--add-host", f"{MIRROR}=127.0.0.1", "--allow", mirror
        finally:
            server.shutdown()
