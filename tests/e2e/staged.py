"""What the tests of staged mounts share."""

import os
import signal
import stat
import uuid

from harness import descendants, wait_until
from named import Jail


def snapshot(folder):
    """{relative path: (kind, mode, contents)} of all in a folder."""
    found = {}
    for parent, folders, files in os.walk(folder):
        for name in folders + files:
            path = os.path.join(parent, name)
            mode = os.lstat(path).st_mode
            if stat.S_ISLNK(mode):
                entry = ("link", 0, os.readlink(path))
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    entry = ("file", stat.S_IMODE(mode), file.read())
            else:
                entry = ("folder" if stat.S_ISDIR(mode) else "other", stat.S_IMODE(mode), None)
            found[os.path.relpath(path, folder)] = entry
    return found


def killed_at(call, when, *options):
    """Keywords under which stockade gets SIGKILL at that system call. `options` are strace's."""
    return {
        "via": ["strace", "-o/dev/null", *options, f"-einject={call}:signal=KILL:when={when}"],
        "env": {"LSAN_OPTIONS": "detect_leaks=0"},
    }


def stopped_at(stockade, call, when, *args, path=None):
    """Starts `stockade ARGS`, and waits until it has stopped itself after that system call.

    With `path`, only calls on that file count. Returns the process, and a function that lets it
    go on.
    """
    log = stockade.file(f"trace-{uuid.uuid4().hex}")
    strace = ["strace", f"-o{log}", f"-e{call}", f"-einject={call}:signal=STOP:when={when}"]
    strace += ["-P", path] if path else []
    process = stockade.spawn(*args, via=strace, env={"LSAN_OPTIONS": "detect_leaks=0"})
    wait_until(lambda: "stopped by SIGSTOP" in log.read_text())
    return process, lambda: os.kill(descendants(process.pid)[0], signal.SIGCONT)


class Project(Jail):
    """A jail whose workspace is the staged folder `dir`."""

    def __init__(self, stockade, files, *args):
        super().__init__(stockade)
        self.dir = stockade.folder("project")
        for name, content in files.items():
            self.write(name, content)
        self.start("--stage", self.dir, *args)

    def write(self, name, content):
        return self.stockade.file(f"project/{name}", content)

    def changes(self, *paths):
        outcome = self("diff", "--json", *paths)
        outcome.ok()
        return {change["path"]: change["change"] for change in outcome.json()["changes"]}

    def carry(self, verb, *args, status=0):
        outcome = self(verb, "--json", *args)
        assert (outcome.status, outcome.stderr) == (status, ""), outcome.stdout
        assert bool(outcome.json()["error"]) == bool(status)
        return outcome.json()

    def unstaged(self, script, name="expected"):
        """The snapshot that the script leaves of a copy of the folder, without any jail."""
        self.stockade.program("cp", "-a", self.dir, name).ok()
        self.stockade.program("sh", "-ec", script, cwd=self.stockade.dir / name).ok()
        return snapshot(self.stockade.dir / name)
