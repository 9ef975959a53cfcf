"""Calls that run at the same time, some of which are killed. Both staging models use it."""

import os
import signal
import time
from contextlib import suppress
from dataclasses import dataclass

from harness import PATIENCE, Outcome, Process, descendants


@dataclass(eq=False)
class Call:
    """One run of stockade. Times are seconds from the start of its group."""

    jail: object
    verb: str
    args: tuple = ()
    via: tuple = ()
    starts_at: float = 0
    killed_at: float | None = None
    process: Process = None
    outcome: Outcome = None

    @property
    def is_forced(self):
        return "--force" in self.args

    @property
    def was_killed(self):
        return self.outcome.status == -signal.SIGKILL

    @property
    def report(self):
        """The JSON of a call that ran to its end, else None."""
        return self.outcome.json() if self.outcome.status in (0, 1) else None

    def kill_all(self):
        """Kills what its `via` has started, parents first."""
        for pid in descendants(self.process.pid):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def __str__(self):
        return " ".join(map(str, [*self.via, self.verb, self.jail.name, *self.args]))


def injecting(calls, fault, *options):
    """A `via` under which strace injects a fault into the system calls."""
    return ("strace", "-o/dev/null", *options, f"-e{calls}", f"-einject={calls}:{fault}")


def run_together(stockade, calls, meanwhile=lambda elapsed: None):
    """Runs the calls to their ends, and calls `meanwhile` again and again until then."""
    began = time.monotonic()
    while any(not call.process or call.process.poll() is None for call in calls):
        elapsed = time.monotonic() - began
        assert elapsed < PATIENCE, f"a call hangs: {[str(call) for call in calls]}"
        for call in calls:
            if not call.process and elapsed >= call.starts_at:
                call.process = stockade.spawn(
                    call.verb,
                    call.jail.name,
                    *call.args,
                    via=call.via,
                    env={"LSAN_OPTIONS": "detect_leaks=0"} if call.via else {},
                    pipesize=1 << 18,  # nothing is read before the end
                )
            elif call.process and call.killed_at is not None and elapsed >= call.killed_at:
                call.process.kill()
        meanwhile(elapsed)
        time.sleep(0.002)
    for call in calls:
        call.outcome = call.process.finish()
        print(f"  {call} -> {call.outcome.status} {call.outcome.stderr.strip()}")


def kill_a_supervisor(stockade, random):
    """Returns whether there was one."""
    for pid in (pids := stockade.supervisors()) and [random.choice(pids)]:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    return bool(pids)


def damage_a_record(jail, random):
    """Spoils one of the files that stockade keeps about the jail's layer, if there is one."""
    patterns = ("bases", "noted", "journal", "repositories/*")
    folder = jail.folder()
    records = sorted(path for name in patterns for path in folder.glob(f"layers/*/{name}"))
    if not records:
        return
    path, how = random.choice(records), random.choice(["cut", "flip", "zero", "remove"])
    with suppress(FileNotFoundError), path.open("r+b") as file:  # a supervisor may be at work
        data = file.read() or b"\0"
        at = int(random.random() * len(data))
        print(f"damage {jail.name}: {how} {path.name} at {at} of {len(data)}")
        file.seek(at)
        if how == "cut":
            file.truncate()
        elif how == "remove":
            path.unlink()
        else:
            file.write(bytes([data[at] ^ 1 << at % 8]) if how == "flip" else bytes(len(data) - at))
