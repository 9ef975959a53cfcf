"""File tools: grep against GNU grep, a 1 GiB transfer's memory, and a launch with many rules."""

import os
import random
import subprocess
import time
from contextlib import suppress
from pathlib import Path

FILES = 10_000
GIB = 1 << 30
WORDS = [f"{stem}_{number}" for stem in ("value", "index", "result") for number in range(300)]
SEARCHES = {"literal": ("-F", "needle_here"), "regex": (r"\w+dle\s*_(here|there)",)}


def make_tree(root):
    """Source-like files of about 4 KiB, with a match in one of a hundred."""
    generator = random.Random(1)
    lines = ["    " + " ".join(generator.choices(WORDS, k=4)) + "\n" for _ in range(5000)]
    for number in range(FILES):
        path = root / f"package{number % 20}" / f"module{number % 500}" / f"file{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        needle = ["needle_here\n"] * (number % 100 == 0)
        path.write_text("".join(generator.choices(lines, k=90) + needle))


def compare_grep(bench, tree):
    for label, words in SEARCHES.items():
        flavour = () if "-F" in words else ("-E",)
        # With its output on /dev/null, GNU grep would stop at the first match.
        to_file = ["/bin/sh", "-c", 'exec "$@" > found', "sh"]
        commands = {
            "GNU grep": [*to_file, "grep", "-rnI", *flavour, *words, tree],
            f"file grep, {label}": [*to_file, bench.stockade, "file", "grep", "bench", *words],
        }
        bench.compare(commands, baseline="GNU grep", rounds=30)


def peak_of_jail(bench):
    """The largest peak RSS, in KiB, among the living processes of this user's stockade."""
    peak = 0
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, KeyError):
            status = dict(
                line.split(":", 1) for line in (folder / "status").read_text().splitlines()
            )
            is_ours = int(status["Uid"].split()[0]) == os.getuid()
            if is_ours and status["Name"].strip().startswith("stockade"):
                peak = max(peak, int(status["VmHWM"].split()[0]))
    return peak


def transfer(bench, verb):
    """Moves 1 GiB through a pipe, and samples the memory just before the end."""
    argv = [bench.stockade, "file", verb, "bench", "large"]
    pipe = {"stdin" if verb == "write" else "stdout": subprocess.PIPE}
    block, began = bytes(1 << 20), time.monotonic()
    with subprocess.Popen(argv, env=bench.env, **pipe) as process:
        for count in range(GIB // len(block), 0, -1):
            if count == 8:
                peak = peak_of_jail(bench)
            if process.stdin:
                process.stdin.write(block)
            else:
                assert process.stdout.read(len(block)) == block
    assert process.returncode == 0
    speed = 1024 / (time.monotonic() - began)
    print(f"  {verb} 1 GiB: {speed:.0f} MiB/s; the largest process peaks at {peak / 1024:.1f} MiB")


def compare_rules(bench):
    project = bench.dir / "project"
    project.mkdir()
    commands = {}
    for count in (0, 10, 100, 1000):
        rules = [f'permission {{ effect: DENY path: "secret{n}" }}\n' for n in range(count)]
        config = bench.dir / f"rules{count}.txtpb"
        config.write_text("".join(rules))
        for number in range(count):
            (project / f"secret{number}").touch()
        commands[f"{count} rules"] = [bench.stockade, "run", "-c", config, "-w", project, "true"]
    bench.compare(commands, baseline="0 rules", rounds=50)


def run(bench):
    tree = bench.dir / "tree"
    make_tree(tree)
    subprocess.run([bench.stockade, "start", "bench", "-w", tree], env=bench.env, check=True)
    try:
        compare_grep(bench, tree)
        transfer(bench, "write")
        transfer(bench, "read")
    finally:
        subprocess.run([bench.stockade, "rm", "bench"], env=bench.env, check=True)
    compare_rules(bench)
