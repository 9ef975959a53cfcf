"""Snapshots: a fork against `cp -a` of the same files, and a thousand forks of one template."""

import shutil
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

FILE_BYTES = 4096
COUNTS = (0, 1000, 10_000)
ROUNDS = 7
FORKS, AT_ONCE, TEMPLATE_FILES = 1000, 32, 20


def run(bench):
    def milliseconds(*argv):
        began = time.perf_counter()
        subprocess.run(argv, env=bench.env, cwd=bench.dir, stdin=subprocess.DEVNULL, check=True)
        return (time.perf_counter() - began) * 1000

    def stockade(*args):
        return milliseconds(bench.stockade, *args)

    def prepare(count):
        fill = f"head -c {count * FILE_BYTES} /dev/zero | split -a 5 -b {FILE_BYTES}"
        stockade("exec", "base", "--create", "--", "sh", "-c", fill)
        stockade("snapshot", "base", "ready")

    def one_round():
        copy = bench.dir / "copy"
        times = [
            milliseconds("cp", "-a", bench.dir / "state/jails/base/snapshots/ready", copy),
            stockade("fork", "base", "new", "--from", "ready"),
            stockade("snapshot", "base", "other"),
            stockade("restore", "base", "ready"),
        ]
        shutil.rmtree(copy)
        stockade("rm", "new")
        stockade("snapshot", "base", "other", "--remove")
        return times

    print(f"  {'files, median ms':>16} {'cp -a':>9} {'fork':>9} {'snapshot':>9} {'restore':>9}")
    for count in COUNTS:
        prepare(count)
        columns = zip(*(one_round() for _ in range(ROUNDS)), strict=True)
        print(f"  {count:16}", *(f"{statistics.median(times):9.1f}" for times in columns))
        stockade("rm", "base")

    prepare(TEMPLATE_FILES)
    names = [f"fork-{index}" for index in range(FORKS)]
    began = time.perf_counter()
    with ThreadPoolExecutor(AT_ONCE) as pool:
        list(pool.map(lambda name: stockade("fork", "base", name, "--from", "ready"), names))
    seconds = time.perf_counter() - began
    print(f"  {FORKS} forks of {TEMPLATE_FILES} files, {AT_ONCE} at once: {seconds:.1f} s")
    stockade("rm", "base", *names)
