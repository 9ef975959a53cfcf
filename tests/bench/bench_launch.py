"""Launch: /bin/true in the default jail, and under other launchers with equal mounts."""

import shutil
import subprocess
from contextlib import ExitStack

import peers

TRUE = "/bin/true"
SLOW_ROUNDS = 200  # where a peer takes a good part of a second


def keep_running(bench, stack, start, stop):
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    subprocess.run(start, env=bench.env, check=True, **quiet)
    stack.callback(subprocess.run, stop, env=bench.env, check=True)


def run(bench):
    stockade, runc = bench.stockade, peers.runc(bench)
    commands = {
        "no jail": [TRUE],
        "stockade exec": [stockade, "exec", "warm", "--", TRUE],
        "stockade run": [stockade, "run", "--", TRUE],
        "bubblewrap": [*peers.bubblewrap(bench), TRUE],
    }
    with ExitStack() as stack:
        keep_running(bench, stack, [stockade, "start", "warm"], [stockade, "rm", "warm"])
        if shutil.which("nsjail"):
            commands["nsjail"] = [*peers.nsjail(bench), TRUE]
        if shutil.which("runc"):
            sleeper = peers.runc_bundle(bench, ["/bin/sleep", "infinity"])
            start = [*runc, "run", "--detach", "--bundle", sleeper, "warm"]
            keep_running(bench, stack, start, [*runc, "delete", "--force", "warm"])
            commands["runc exec"] = [*runc, "exec", "warm", TRUE]
            commands["runc run"] = [*runc, "run", "--bundle", peers.runc_bundle(bench, [TRUE]), "x"]
        if shutil.which("srt"):
            commands["sandbox-runtime"] = [shutil.which("srt"), TRUE]
        rounds = SLOW_ROUNDS if shutil.which("srt") else None
        medians = bench.compare(commands, "bubblewrap", rounds)
    print(f"  exec takes {medians['stockade exec'] / medians['no jail']:.2f} times no jail")
    bench.chart(medians)
