"""Pull: download and unpack an image from a docker-registry with TLS, against skopeo and umoci."""

import gzip
import io
import os
import shutil
import statistics
import subprocess
import sys
import tarfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e"))
import images
from registry import Registry

ROUNDS = 3
SHAPES = [(8, 1), (128, 4), (512, 8)]  # megabytes when unpacked, and layers


def host_files():
    """Real programs, libraries, headers and text, for a realistic mix of sizes."""
    for top in "include", "lib/python3", "bin", "share", "lib":
        for folder, folders, names in os.walk(f"/usr/{top}"):
            folders.sort()
            paths = (Path(folder, name) for name in sorted(names))
            yield from (x for x in paths if not x.is_symlink() and os.access(x, os.R_OK))


def make_image(path, megabytes, layer_count):
    """Returns the image and its number of files."""
    files, layers, diff_ids, count = host_files(), [], [], 0
    size = megabytes * 1e6 / layer_count
    for _ in range(layer_count):
        data = io.BytesIO()
        with tarfile.open(fileobj=data, mode="w", format=tarfile.GNU_FORMAT) as archive:
            while data.tell() < size and (file := next(files, None)):
                content = file.read_bytes()[: int(size) - data.tell()]
                header, _ = images.file(str(file)[1:], content)
                archive.addfile(header, io.BytesIO(content))
                count += 1
        compressed = gzip.compress(data.getvalue(), compresslevel=6)
        layers.append(images.add_blob(path, f"{images.LAYER_TYPE}+gzip", compressed))
        diff_ids.append(images.digest_of(data.getvalue()))
    return images.add_tag(path, "1", images.add_manifest(path, layers, diff_ids)), count


def measure(bench, certificate, *commands):
    """Runs the commands in an empty folder. Returns their seconds and the largest process' MiB."""
    work = bench.dir / "work"
    work.mkdir()
    env = bench.env | {"STOCKADE_HOME": str(work / "state"), "SSL_CERT_FILE": str(certificate)}
    env["XDG_RUNTIME_DIR"] = str(work)
    subprocess.run(["sync", "-f", work], check=True)
    start, peak = time.perf_counter(), 0
    for command in commands:
        # A child of Python would count Python's own memory.
        timed = ["/usr/bin/time", "-f", "%M", *command]
        done = subprocess.run(timed, cwd=work, env=env, capture_output=True, check=False)
        assert done.returncode == 0, done.stderr.decode()
        peak = max(peak, int(done.stderr.split()[-1]) / 1024)
    seconds = time.perf_counter() - start
    subprocess.run(["rm", "-rf", work], check=True)
    return seconds, peak


def run(bench):
    print(f"  {'MB':>4} {'files':>6}   {'stockade':>16}   {'skopeo and umoci':>16}   ratio")
    for megabytes, layer_count in SHAPES:
        folder = bench.dir / "registry"
        image, count = make_image(folder / "layout", megabytes, layer_count)
        with Registry(folder, "tls") as registry:
            reference = registry.push(image.reference, "app:1")
            shutil.rmtree(image.folder)
            skopeo = "skopeo", "--insecure-policy", "--registries.d", "none"
            rivals = [
                [[bench.stockade, "image", "pull", reference]],
                [
                    [*skopeo, "copy", "-q", f"docker://{reference}", "oci:layout:1"],
                    ["umoci", "raw", "unpack", "--rootless", "--image", "layout:1", "tree"],
                ],
            ]
            rounds = [
                [measure(bench, registry.certificate, *commands) for commands in rivals]
                for _ in range(ROUNDS)
            ]
        shutil.rmtree(folder)
        medians = [
            [statistics.median(figures) for figures in zip(*samples, strict=True)]
            for samples in zip(*rounds, strict=True)
        ]
        columns = "   ".join(f"{seconds:6.2f} s {peak:3.0f} MiB" for seconds, peak in medians)
        ratio = medians[0][0] / medians[1][0]
        print(f"  {megabytes:4} {count:6}   {columns}   {ratio:.2f}", flush=True)
