"""Launch: /bin/true in the default jail, and in bubblewrap with equal mounts and namespaces."""

import shutil
from pathlib import Path

SYSTEM = ("/usr", "/etc", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")
GENERATED = ("passwd", "group", "hosts", "hostname", "resolv.conf")
SCRATCH = ("/tmp", "/var/tmp", "/home/agent", "/mnt/user-data/workspace", "/mnt/user-data/outputs")
EMPTY = ("/mnt/user-data/uploads", "/mnt/skills")


def bubblewrap(bench):
    """The default jail as nearly as bubblewrap builds it. It gets no seccomp or Landlock."""
    argv = [shutil.which("bwrap"), "--unshare-all", "--die-with-parent", "--new-session"]
    argv += ["--uid", "1000", "--gid", "1000", "--hostname", "stockade", "--clearenv"]
    for path in map(Path, SYSTEM):
        if path.is_symlink():
            argv += ["--symlink", path.readlink(), path]
        elif path.exists():
            argv += ["--ro-bind", path, path]
    for name in GENERATED:
        if Path("/etc", name).is_file() and not Path("/etc", name).is_symlink():
            (bench.dir / name).touch()
            argv += ["--ro-bind", bench.dir / name, f"/etc/{name}"]
    argv += ["--proc", "/proc", "--dev", "/dev"]
    argv += [word for path in SCRATCH for word in ("--tmpfs", path)]
    argv += [word for path in EMPTY for word in ("--dir", path)]
    return [*argv, "--remount-ro", "/", "--chdir", "/mnt/user-data/workspace"]


def run(bench):
    commands = {
        "no jail": ["/bin/true"],
        "bubblewrap": [*bubblewrap(bench), "/bin/true"],
        "stockade run": [bench.stockade, "run", "--", "/bin/true"],
    }
    bench.compare(commands, baseline="bubblewrap")
