"""A named jail, as a test uses it."""

from pathlib import Path

from harness import descendants, is_alive, proc_text, python, wait_until

# A process that carries the marker ($0), has a session of its own and ignores polite signals.
STUBBORN = "setsid sh -c 'trap \"\" TERM HUP PIPE; echo up; while :; do sleep 1; done' $0 &"


class Jail:
    """Its methods take the keywords of Stockade's."""

    def __init__(self, stockade, name="box"):
        self.stockade = stockade
        self.name = name

    def __call__(self, verb, *args, **options):
        """Runs `stockade VERB NAME ARGS`."""
        return self.stockade(verb, self.name, *args, **options)

    def start(self, *args, **options):
        assert self("start", *args, **options).ok() == ""
        return self

    def spawn_sh(self, script, *args, **options):
        command = ("sh", "-ec", script, self.stockade.marker)
        return self.stockade.spawn("exec", self.name, *args, "--", *command, **options)

    def sh(self, script, *args, input=None, **options):
        return self.spawn_sh(script, *args, **options).finish(input)

    def python(self, code, *args, **options):
        return self("exec", *args, "--", *python(code), self.stockade.marker, **options)

    def inspect(self):
        outcome = self("inspect", "--json")
        outcome.ok()
        return outcome.json()

    def folder(self):
        return Path(self.inspect()["folder"])

    def processes(self):
        """The host's ids of the supervisor and all below it, parents first."""
        supervisor = self.inspect()["pid"]
        return [supervisor, *descendants(supervisor)]

    def find(self, title):
        """The host's ids of the jail's processes whose command line starts so."""
        return [pid for pid in self.processes() if proc_text(pid, "cmdline").startswith(title)]

    def wait_for_log(self, text):
        wait_until(lambda: text in self("logs").ok())


def listed(stockade):
    """{name: state} of every jail."""
    return {jail["name"]: jail["state"] for jail in stockade("list", "--json").json()["jails"]}


def wait_until_gone(*pids):
    wait_until(lambda: not any(map(is_alive, pids)))
