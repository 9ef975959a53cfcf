"""Owners: `tar -x` of 2,000 files into a host folder, where init judges each chown."""

import shutil
import subprocess
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "e2e"))
import images

FILES = 2000
ROUNDS = 15


def archive(owner):
    files = (images.file(f"f{n}", "text", uid=owner, gid=owner) for n in range(FILES))
    return images.tar(files)


def run(bench):
    layer = [images.file("roots.tar", archive(0)), images.file("apps.tar", archive(1000))]
    options = images.borrowing_image(bench.dir / "layout", layer)
    (work := bench.dir / "work").mkdir()
    (own := bench.dir / "roots.tar").write_bytes(archive(0))
    start = [bench.stockade, "start", "box", "--json", *options, "-w", work]
    subprocess.check_output(start, env=bench.env)
    in_jail = [bench.stockade, "exec", "box", "--", "tar", "-xpf"]
    commands = {
        "no jail": [shutil.which("tar"), "-xpf", own, "-C", work],
        "the jail's own files": [*in_jail, "/roots.tar"],
        "another user's": [*in_jail, "/apps.tar"],
    }
    try:
        bench.compare(commands, "no jail", ROUNDS)
    finally:
        subprocess.run([bench.stockade, "rm", "box"], env=bench.env, check=True)
