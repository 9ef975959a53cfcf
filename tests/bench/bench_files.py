"""File tools: grep against GNU grep, and a 1 GiB transfer's memory."""

import json
import os
import random
import resource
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


def cpu_seconds(supervisor):
    """Of this process's ended children, and of the jail's processes, living or ended."""
    ticks, pids = 0, [supervisor]
    for pid in pids:
        ticks += sum(map(int, Path(f"/proc/{pid}/stat").read_text().rsplit(")")[-1].split()[11:15]))
        pids += Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return ticks / os.sysconf("SC_CLK_TCK") + usage.ru_utime + usage.ru_stime


def compare_grep_cpu(bench, tree):
    """Other work on the machine changes this less than it does the time."""
    inspect = [bench.stockade, "inspect", "bench", "--json"]
    supervisor = json.loads(subprocess.check_output(inspect, env=bench.env))["pid"]
    words = SEARCHES["literal"]
    commands = (["grep", "-rnI", *words, tree], [bench.stockade, "file", "grep", "bench", *words])
    spent = [0.0, 0.0]
    for index in (0, 1) * 6:
        spent[index] -= cpu_seconds(supervisor)
        for _ in range(5):
            subprocess.check_output(commands[index], env=bench.env)
        time.sleep(0.1)  # for the tool to be reaped
        spent[index] += cpu_seconds(supervisor)
    print(f"  file grep, literal: {spent[1] / spent[0]:.2f} of GNU grep's CPU time")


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


def run(bench):
    tree = bench.dir / "tree"
    make_tree(tree)
    subprocess.run([bench.stockade, "start", "bench", "-w", tree], env=bench.env, check=True)
    try:
        compare_grep(bench, tree)
        compare_grep_cpu(bench, tree)
        transfer(bench, "write")
        transfer(bench, "read")
    finally:
        subprocess.run([bench.stockade, "rm", "bench"], env=bench.env, check=True)
