"""Named jails: /bin/true through exec and without a jail, and what an idle jail costs."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

IDLE_SECONDS = 5
CROWD = 20  # jails that share the program's pages
SWITCHES = ("voluntary_ctxt_switches", "nonvoluntary_ctxt_switches")


def call(bench, *argv):
    return subprocess.check_output(argv, cwd=bench.dir, env=bench.env)


def start_measurable(bench, name):
    """Init hides its memory from all but the owner of the user namespace that it was run in."""
    command = ("unshare", "--map-current-user", bench.stockade, "start", name, "--json")
    return json.loads(call(bench, *command, "--", "/bin/true"))["pid"]


def children(pid):
    return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()


def total(pids, file, *keys):
    lines = [line for pid in pids for line in Path(f"/proc/{pid}/{file}").read_text().splitlines()]
    return sum(int(line.split()[1]) for line in lines if line.partition(":")[0] in keys)


def report_idle(supervisors):
    time.sleep(1)  # the last command has to be over
    pids = [pid for supervisor in supervisors for pid in (supervisor, *children(supervisor))]
    before = total(pids, "status", *SWITCHES)
    time.sleep(IDLE_SECONDS)
    wake_ups = total(pids, "status", *SWITCHES) - before
    pss = total(pids, "smaps_rollup", "Pss") / len(supervisors)
    print(
        f"  {len(supervisors):2} idle: {pss:4.0f} KiB PSS each, "
        f"{wake_ups} wake-ups in {IDLE_SECONDS} s"
    )


def measure_idle(bench):
    supervisors = []
    try:
        for index in range(CROWD):
            supervisors.append(start_measurable(bench, f"idle{index}"))
            if len(supervisors) in (1, CROWD):
                report_idle(supervisors)
    finally:
        for pid in supervisors:
            os.kill(pid, signal.SIGTERM)


def measure_exec(bench):
    call(bench, bench.stockade, "start", "busy")
    try:
        commands = {
            "no jail": ["/bin/true"],
            "stockade exec": [bench.stockade, "exec", "busy", "--", "/bin/true"],
        }
        bench.compare(commands, baseline="no jail")
    finally:
        call(bench, bench.stockade, "rm", "busy")


def run(bench):
    measure_idle(bench)
    measure_exec(bench)
