"""The memory watchdog: exec, and how far an allocator gets, beside processes that hold much."""

import json
import statistics
import subprocess

ROUNDS = 500
ALLOCATOR_ROUNDS = 5
LIMIT_MIB = 128
PRELUDE = """
import ctypes, mmap, os, signal, subprocess
def sleepers(count, fds=()):
    for _ in range(count): subprocess.Popen(["sleep", "600"], pass_fds=fds)
"""
CROWDS = {
    "nothing": "",
    "100 x 1,000 descriptors": "sleepers(100, [os.open('/dev/null', 0) for _ in range(1000)])",
    "30 x 40,000 mappings": """
for index in range(40000): ctypes.CDLL(None).mmap(None, 4096, index % 2, 0x22, -1, 0)
for _ in range(29): os.fork() or signal.pause()""",
    "400 processes": "sleepers(400)",
}
# Each takes 4 MiB.
STEPS = {
    "heap": "kept.append(mmap.mmap(-1, 4 << 20, mmap.MAP_PRIVATE | mmap.MAP_POPULATE))",
    "memfds": "os.posix_fallocate(os.memfd_create('kept'), 0, 4 << 20)",
}


def start(bench, *args):
    env = bench.env | {"STOCKADE_CGROUP": "none"}
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    return subprocess.Popen([bench.stockade, *args], cwd=bench.dir, env=env, **pipes)


def compare_exec(bench):
    """A stall delays few of the calls, so this compares means, where a median would hide it."""
    names = [f"crowd{index}" for index in range(len(CROWDS))]
    clients = []
    try:
        for name, crowd in zip(names, CROWDS.values(), strict=True):
            start(bench, "start", name, "--memory", f"{LIMIT_MIB}M").communicate()
            code = f"{PRELUDE}{crowd}\nprint(flush=True); os.read(0, 1)"
            clients.append(start(bench, "exec", name, "--", "python3", "-c", code))
            clients[-1].stdout.readline()
        commands = [[bench.stockade, "exec", name, "--", "/bin/true"] for name in names]
        means = [statistics.mean(samples) for samples in bench.time(commands, ROUNDS)]
        for label, mean in zip(CROWDS, means, strict=True):
            print(f"  exec beside {label:24} mean {mean:6.2f} ms, ratio {mean / means[0]:.2f}")
    finally:
        for client in clients:
            client.communicate()
        for name in names:
            start(bench, "rm", name).communicate()


def reached(bench, crowd, step):
    """The MiB that an allocator has when it is killed. It stops by itself at 1,024."""
    loop = f"kept = []\nfor size in range(4, 1025, 4): {step}; print(size, flush=True)"
    options = ("--memory", f"{LIMIT_MIB}M", "--json")
    run = start(bench, "run", *options, "--", "python3", "-c", f"{PRELUDE}{crowd}\n{loop}")
    return int(json.loads(run.communicate()[0])["stdout"].split()[-1])


def run(bench):
    compare_exec(bench)
    for label, crowd in CROWDS.items():
        for kind, step in STEPS.items():
            most = max(reached(bench, crowd, step) for _ in range(ALLOCATOR_ROUNDS))
            print(f"  {kind:6} beside {label:24} at most {most / LIMIT_MIB:.2f} of the limit")
