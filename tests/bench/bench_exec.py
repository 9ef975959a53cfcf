"""Named jails: /bin/true through exec and without a jail, and what an idle jail costs."""

import json
import subprocess
import time
from pathlib import Path

IDLE_SECONDS = 5
CROWD = 20  # jails that share the program's pages


def stockade(bench, *args):
    return subprocess.check_output([bench.stockade, *args], cwd=bench.dir, env=bench.env)


def processes(bench, name):
    """The supervisor and its children."""
    pid = json.loads(stockade(bench, "inspect", name, "--json"))["pid"]
    return [pid, *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def total(pids, file, *keys):
    lines = [line for pid in pids for line in Path(f"/proc/{pid}/{file}").read_text().splitlines()]
    return sum(int(line.split()[1]) for line in lines if line.partition(":")[0] in keys)


def pss(pids):
    """Init cannot be traced, so its figure is hidden, and its whole resident size stands in."""
    sizes = []
    for pid in pids:
        try:
            sizes.append(total([pid], "smaps_rollup", "Pss"))
        except PermissionError:
            sizes.append(total([pid], "status", "VmRSS"))
    return sum(sizes)


def measure_idle(bench, names):
    pids = [pid for name in names for pid in processes(bench, name)]
    keys = ("voluntary_ctxt_switches", "nonvoluntary_ctxt_switches")
    time.sleep(0.5)  # the last request has to be over
    before = total(pids, "status", *keys)
    time.sleep(IDLE_SECONDS)
    wake_ups = total(pids, "status", *keys) - before
    print(
        f"  {len(names):2} idle: {pss(pids) / len(names):4.0f} KiB PSS each, "
        f"{wake_ups} wake-ups in {IDLE_SECONDS} s"
    )


def run(bench):
    names = []
    try:
        for index in range(CROWD):
            stockade(bench, "exec", f"bench{index}", "--create", "--", "/bin/true")
            names.append(f"bench{index}")
            if len(names) in (1, CROWD):
                measure_idle(bench, names)
        commands = {
            "no jail": ["/bin/true"],
            "stockade exec": [bench.stockade, "exec", names[0], "--", "/bin/true"],
        }
        bench.compare(commands, baseline="no jail")
    finally:
        for name in names:
            stockade(bench, "rm", name)
