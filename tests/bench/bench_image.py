"""Images: /bin/true on a stored image, and under other launchers on the same files."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import peers

sys.path.append(str(Path(__file__).parents[1] / "e2e"))
import images

TRUE = "/bin/true"
SCRATCH = ("/tmp", "/var/tmp", peers.WORKSPACE, "/mnt/user-data/outputs")
GENERATED = ("hosts", "hostname", "resolv.conf")


def binds(bench):
    for name in GENERATED:
        (bench.dir / name).touch()
    return [(str(bench.dir / name), f"/etc/{name}") for name in GENERATED]


def bubblewrap(bench, root):
    return [
        *(shutil.which("bwrap"), "--unshare-all", "--die-with-parent", "--new-session"),
        *("--uid", "0", "--gid", "0", "--hostname", "stockade", "--clearenv"),
        *("--ro-bind", root, "/", *peers.flags("--ro-bind", binds(bench))),
        *("--proc", "/proc", "--dev", "/dev", *peers.flags("--tmpfs", zip(SCRATCH))),
        *("--chdir", peers.WORKSPACE),
    ]


def runc_bundle(bench, root):
    bundle = peers.runc_bundle(bench, [TRUE])
    config = json.loads((bundle / "config.json").read_text())
    config["root"]["path"] = str(root)
    wanted = {"/proc", "/dev", "/dev/pts", *SCRATCH, *(f"/etc/{name}" for name in GENERATED)}
    config["mounts"] = [mount for mount in config["mounts"] if mount["destination"] in wanted]
    (bundle / "config.json").write_text(json.dumps(config))
    return bundle


def run(bench):
    image = images.busybox_image(bench.dir / "layout")
    on_image = [bench.stockade, "run", "--image", image.reference]
    one_id = [*on_image, "--set", "unprivileged: true"]
    subprocess.run([*one_id, TRUE], env=bench.env, check=True)
    (stored,) = bench.dir.glob("state/images/images/*/*/root")
    root = shutil.copytree(stored, bench.dir / "root", symlinks=True)
    result = subprocess.check_output([*on_image, "--json", TRUE], env=bench.env)
    warnings = json.loads(result)["warnings"]
    for warning in warnings:
        print(f"  {warning}")
    commands = {
        "stockade run": [bench.stockade, "run", TRUE],
        "--image": [*on_image, *["--json"] * bool(warnings), TRUE],  # keeps them off stderr
        "--image, unprivileged": [*one_id, TRUE],
        "bubblewrap": [*bubblewrap(bench, root), TRUE],
    }
    if shutil.which("runc"):
        commands["runc run"] = [
            *peers.runc(bench),
            "run",
            "--bundle",
            runc_bundle(bench, root),
            "x",
        ]
    try:
        bench.compare(commands, "bubblewrap")
    finally:  # files of subordinate ids may be closed to this user
        subprocess.run(
            [bench.stockade, "image", "prune"], env=bench.env, stdout=subprocess.DEVNULL, check=True
        )
