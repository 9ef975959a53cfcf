"""The disk watchdog: what it adds to exec, and how far a writer gets past the limit."""

import json
import statistics
import subprocess

ROUNDS = 300
WRITER_ROUNDS = 7
ROOM_MIB, MOST_MIB = 32, 1024
# Each takes 1 MiB.
STEPS = {
    "write": ("fd = os.open('big', os.O_CREAT | os.O_WRONLY)", "os.write(fd, data)"),
    "deleted file": ("fd = os.open('.', os.O_TMPFILE | os.O_WRONLY)", "os.write(fd, data)"),
    "fallocate": (
        "fd = os.open('big', os.O_CREAT | os.O_WRONLY)",
        "os.posix_fallocate(fd, size << 20, 1 << 20)",
    ),
}
# Each counts for 4 KiB, which is added to the limit.
NAMES = "import os; open('f', 'w')\nfor n in range({}): os.link('f', str(n))"


def stockade(bench, *args):
    argv = [bench.stockade, *args]
    return subprocess.run(argv, cwd=bench.dir, env=bench.env, capture_output=True, check=False)


def start(bench, name, files, *options):
    stockade(bench, "start", name, *options).check_returncode()
    stockade(bench, "exec", name, "--", "python3", "-c", NAMES.format(files)).check_returncode()


def overshoot(bench, prepare, step):
    """In MiB. The writer begins after a pause, in which the watchdog slows down."""
    code = (
        f"import os, random, time; data = bytes(1 << 20); {prepare}\n"
        "time.sleep(0.6 + random.random() / 4)\n"
        f"for size in range(1, {MOST_MIB + 1}): {step}; print(size, flush=True)"
    )
    result = json.loads(stockade(bench, "exec", "box", "--json", "python3", "-c", code).stdout)
    stockade(bench, "exec", "box", "--", "rm", "-f", "big").check_returncode()
    return int(result["stdout"].split()[-1]) - ROOM_MIB


def run(bench):
    for files in (0, 50_000):
        print(f"  with {files:,} files; the writer stops by itself {MOST_MIB - ROOM_MIB} MiB over")
        try:
            start(bench, "plain", 0)
            start(bench, "box", files, "--disk", f"{ROOM_MIB * 1024 + files * 4}K")
            names = {"no limit": "plain", "--disk": "box"}
            execs = {key: [bench.stockade, "exec", name, "true"] for key, name in names.items()}
            bench.compare(execs, "no limit", ROUNDS)
            for label, steps in STEPS.items():
                over = [overshoot(bench, *steps) for _ in range(WRITER_ROUNDS)]
                print(f"  {label:14} over by {statistics.median(over)} MiB, at most {max(over)}")
        finally:
            stockade(bench, "rm", "plain", "box")
