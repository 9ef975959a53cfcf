"""Named jails: exec against a plain spawn, and what an idle jail costs, among 10 and 1,000."""

import json
import subprocess
import time
from pathlib import Path

IDLE_SECONDS = 5
CROWDS = (1, 10, 1000)
KERNEL_KEYS = ("Slab", "KernelStack", "PageTables", "Percpu", "Shmem")
SWITCHES = ("voluntary_ctxt_switches", "nonvoluntary_ctxt_switches")


def stockade(bench, *args):
    return subprocess.check_output([bench.stockade, *args], cwd=bench.dir, env=bench.env)


def processes(bench):
    """Every jail's supervisor and all below it."""
    found = [jail["pid"] for jail in json.loads(stockade(bench, "list", "--json"))["jails"]]
    for pid in found:
        found += Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return found


def total(text, keys):
    return sum(int(line.split()[1]) for line in text.splitlines() if line.split(":")[0] in keys)


def status_total(pids, keys):
    return sum(total(Path(f"/proc/{pid}/status").read_text(), keys) for pid in pids)


def pss(bench, pids):
    """Only root sees an untraceable process's figure. Otherwise its resident size stands in."""
    texts = {pid: bench.read_as_root(f"/proc/{pid}/smaps_rollup") for pid in pids}
    hidden = [pid for pid in pids if not texts[pid]]
    size = sum(total(text, ["Pss"]) for text in texts.values()) + status_total(hidden, ["VmRSS"])
    return size, "at most " if hidden else ""


def kernel_memory():
    return total(Path("/proc/meminfo").read_text(), KERNEL_KEYS)


def measure_idle(bench, count, kernel_before):
    pids = processes(bench)
    time.sleep(1)  # the last request has to be over
    before = status_total(pids, SWITCHES)
    time.sleep(IDLE_SECONDS)
    wake_ups = status_total(pids, SWITCHES) - before
    size, bound = pss(bench, pids)
    line = f"  {count:,} idle: {bound}{size / count:.0f} KiB PSS each"
    if count == CROWDS[-1]:  # the machine's own drift drowns it in a smaller crowd
        line += f", and {(kernel_memory() - kernel_before) / count:.0f} KiB of the kernel's"
    print(f"{line}; {wake_ups} wake-ups in {IDLE_SECONDS} s")


def run(bench):
    names = []
    kernel_before = kernel_memory()
    try:
        for count in CROWDS:
            while len(names) < count:
                stockade(bench, "exec", f"bench{len(names)}", "--create", "--", "/bin/true")
                names.append(f"bench{len(names)}")
            measure_idle(bench, count, kernel_before)
            commands = {
                "no jail": ["/bin/true"],
                f"exec among {count:,}": [bench.stockade, "exec", names[0], "--", "/bin/true"],
            }
            bench.compare(commands, baseline="no jail")
    finally:
        for name in names:
            stockade(bench, "rm", name)
