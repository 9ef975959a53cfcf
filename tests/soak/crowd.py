"""Clients that use jails at random, and kill each other's processes, and what they were promised.

The seed guides what each client does. How the clients interleave is up to the machine, but the
least number of kills is not: a kill that misses is tried again.
"""

import ctypes
import os
import random
import re
import select
import signal
import socketserver
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from harness import PATIENCE, descendants, is_alive, proc_text, status_of, wait_until

PR_SET_CHILD_SUBREAPER = 36
VICTIMS = {"supervisor": "stockade\0supervise", "init": "stockade-init"}
VICTIMS |= {"gateway": "stockade-net", "keeper": "stockade-keeper"}
CALLS_PER_KILL = 16  # in so many calls, a client kills one of VICTIMS and one of its own calls
# What may befall a jail, and how a call then ends. "137 " starts an ending with that exit status.
MISHAPS = {
    "killed": "^137 |was killed|the jail ended|it got signal 9 |the launcher is gone",
    "gateway killed": "gateway died|did not pass on its network",
    "stopped": "^(137|143) |the jail was stopped|the jail ended|it got signal (9|15) ",
    "missing": "there is no jail named",
}


def is_explained(outcome, mishaps):
    return any(re.search(MISHAPS[x], f"{outcome.status} {outcome.stderr}") for x in mishaps)


def mishaps_of(verb, jail, is_known_to_exist):
    """What may befall the jail of a call. For `run`, `jail` names only its options."""
    kills = {"killed", "gateway killed"} if jail.startswith("gateway") else {"killed"}
    if verb == "run":
        return kills
    if verb == "list" or jail == "steady":
        return set()
    return kills | {"stopped"} | (set() if is_known_to_exist else {"missing"})


class Greeter(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError):
            self.request.sendall(b"hello\n")


def content(token):
    return f"{token}\n" * 300


class Ledger:
    """What each file of a folder may hold: its last acknowledged write, or one tried since."""

    def __init__(self, folder):
        self.folder = folder
        self.allowed = {}

    def record(self, name, text, acknowledged):
        before = set() if acknowledged else self.allowed.get(name, {None})
        self.allowed[name] = before | {text}

    def verify(self):
        for name, allowed in self.allowed.items():
            path = self.folder / name
            assert (path.read_text() if path.exists() else None) in allowed, path
        return sum(None not in allowed for allowed in self.allowed.values())


class Client:
    """It shares the crowd's jails, and has its own: one stored, one staged, and one for victims."""

    def __init__(self, crowd, number, seed):
        self.crowd = crowd
        self.random = random.Random(f"{seed}/{number}")
        self.own, self.staged, self.prey = f"own{number}", f"staged{number}", f"gateway{number}"
        self.stored = Ledger(crowd.state / "jails" / self.own / "workspace")
        self.project = Ledger(crowd.stockade.folder(self.staged))
        self.shared = Ledger(crowd.workspace)
        self.unapplied = Ledger(None)
        self.jails = crowd.jails | {self.own: (), self.staged: ("--stage", self.project.folder)}
        self.counts = Counter()
        self.serial = 0
        self.existing = set()  # of its own jails, which nobody else removes
        self.next_victim = number
        self.head_start = self.random.randrange(CALLS_PER_KILL)

    def kills_owed(self, *victims):
        due = (self.counts["operations"] + self.head_start) // CALLS_PER_KILL
        return due - sum(self.counts[f"killed {victim}"] for victim in victims)

    def call(self, kind, jail, *args, input=None):
        """The outcome if stockade acknowledged the call, else None."""
        delay = self.random.random() * self.crowd.pace
        doomed = self.kills_owed("client") > 0
        began = time.monotonic()
        with self.crowd.client(*args) as process:
            if doomed:
                time.sleep(delay)
                process.kill()
            outcome = process.finish(input)
        self.crowd.pace += (min(time.monotonic() - began, 1) - self.crowd.pace) / 20
        self.counts.update(("operations", kind))
        if outcome.status == 0:
            self.counts["acknowledged"] += 1
            if kind in ("start", "exec", "detach") and jail not in self.crowd.jails:
                self.existing.add(jail)
            return outcome
        if doomed and outcome.status == -signal.SIGKILL:
            self.counts["killed client"] += 1
        elif is_explained(outcome, mishaps_of(args[0], jail, jail in self.existing)):
            self.counts["interrupted"] += 1
        else:
            self.crowd.surprises.append((args, outcome))
        return None

    def pick(self):
        return self.random.choice([*self.crowd.jails, self.own])

    def fresh(self):
        self.serial += 1
        return f"{self.own}-{self.serial}"

    def ledger(self, jail):
        return self.stored if jail == self.own else self.shared

    def write_by_command(self, kind, jail, *start):
        name = self.fresh()
        script = 'cat >"$0"'
        if jail == "gateway":
            script += f"; busybox nc gateway.test {self.crowd.port} || :"  # it may have been killed
        command = ("--", "sh", "-ec", script, name)
        if outcome := self.call(kind, jail, *start, *command, input=content(name)):
            self.ledger(jail).record(name, content(name), True)
            self.counts["connections"] += outcome.stdout == "hello\n"

    def run(self):
        jail = self.random.choice(list(self.crowd.jails))
        self.write_by_command("run", jail, "run", *self.jails[jail])

    def exec(self):
        jail = self.pick()
        self.write_by_command("exec", jail, "exec", jail, "--create", *self.jails[jail])

    def start(self):
        jail = self.pick()
        self.call("start", jail, "start", jail, *self.jails[jail])

    def detach(self):
        jail = self.pick()
        script = "echo up; sleep 0.1" if jail == "steady" else "echo up; sleep 5 & sleep 1"
        options = ("--detach", "--create", *self.jails[jail])
        self.call("detach", jail, "exec", jail, *options, "--", "sh", "-c", script)

    def stop(self):
        jail = self.random.choice([name for name in self.jails if name != "steady"])
        self.call("stop", jail, "stop", jail, "--grace", "50ms")

    def rm(self):
        jail = self.random.choice([x for x in self.jails if x not in ("steady", self.staged)])
        if jail == self.own:
            self.counts["writes verified"] += self.stored.verify()
            self.stored.allowed.clear()
        self.existing.discard(jail)
        self.call("rm", jail, "rm", jail, "--grace", "50ms")

    def look(self):
        jail = self.pick()
        args = self.random.choice([("list",), ("inspect", jail), ("logs", jail)])
        if outcome := self.call(args[0], jail, *args, "--json"):
            assert outcome.json()["error"] is None

    def file_write(self):
        jail, name = self.pick(), f"{self.own}-slot{self.random.randrange(8)}"
        text = content(self.fresh())
        done = self.call("file", jail, "file", "write", jail, name, input=text)
        self.ledger(jail).record(name, text, done)

    def file_read(self):
        jail = self.pick()
        known = {n: texts for n, texts in self.ledger(jail).allowed.items() if None not in texts}
        if not known:
            self.call("file", jail, "file", "stat", jail, ".")
            return
        name = self.random.choice(list(known))
        if outcome := self.call("file", jail, "file", "read", jail, name):
            assert outcome.stdout in known[name]

    def stage(self):
        name, jail = self.fresh(), self.staged
        self.call("start", jail, "start", jail, *self.jails[jail])
        done = self.call("file", jail, "file", "write", jail, name, input=content(name))
        self.unapplied.record(name, content(name), done)
        assert not (self.project.folder / name).exists()
        if self.random.random() < 0.5 and self.call("apply", jail, "apply", jail):
            self.note_applied()

    def note_applied(self):
        self.project.allowed |= self.unapplied.allowed
        self.unapplied.allowed = {}
        self.project.verify()

    def kill(self):
        """Takes VICTIMS in turn. Where none is to be found, a jail with all four is woken."""
        victim = list(VICTIMS)[self.next_victim % len(VICTIMS)]
        self.next_victim += 1

        def attempt():
            if self.crowd.kill_one(VICTIMS[victim], self.random.random()):
                return True
            jail = self.prey
            self.call("stop", jail, "stop", jail, "--grace", "50ms")  # it may have lost its gateway
            self.call("exec", jail, "exec", jail, "--create", *self.jails["gateway"], "--", "true")
            return False

        wait_until(attempt)
        self.counts[f"killed {victim}"] += 1

    def work(self, operations):
        weights = {self.run: 14, self.exec: 24, self.start: 6, self.detach: 5, self.stop: 3}
        weights |= {self.rm: 2, self.look: 8, self.file_write: 14, self.file_read: 8}
        weights |= {self.stage: 5}
        while self.counts["operations"] < operations:
            self.random.choices(list(weights), list(weights.values()))[0]()
            while self.kills_owed(*VICTIMS) > 0:
                self.kill()
        # This call cannot outrun its kill: its stdin is closed only afterwards.
        for _ in range(self.kills_owed("client")):
            self.call("exec", "steady", "exec", "steady", "--", "cat")

    def settle(self):
        """With the killing over, every jail must work, and have every acknowledged write."""
        stockade = self.crowd.stockade
        jails = {jail: self.jails[jail] for jail in (self.own, self.staged)}
        jails[self.prey] = self.jails["gateway"]
        for jail, options in jails.items():
            stockade("exec", jail, "--create", *options, "--", "true").ok()
        assert stockade("apply", self.staged).status == 0
        self.note_applied()
        for ledger in (self.stored, self.shared, self.project):
            self.counts["writes verified"] += ledger.verify()
        assert set(os.listdir(self.project.folder)) <= set(self.project.allowed)
        for jail in jails:
            stockade("rm", jail, "--grace", "50ms").ok()


class Crowd:
    """This process adopts every orphan, so its descendants are exactly the test's processes."""

    def __init__(self, stockade, port, limits):
        self.stockade = stockade
        self.port = port
        self.state = Path(stockade.env["STOCKADE_HOME"])
        self.workspace = stockade.folder("shared")
        base = ("-w", self.workspace, "--set", "lifecycle { persistent: true }")
        gateway = ("--allow", f"gateway.test:{port}", "--add-host", "gateway.test=127.0.0.1")
        self.jails = {"plain": base, "gateway": base + gateway, "limited": base + limits}
        self.jails["steady"] = base  # never stopped or killed, so that what it leaks adds up
        self.spared = []
        self.pace = 0.05  # how long a call takes, so that kills land all over one
        self.surprises = []
        self.clients = set()
        self.lock = threading.Lock()
        self.earlier = set(descendants(os.getpid()))

    @contextmanager
    def client(self, *args):
        with self.lock:
            process = self.stockade.spawn(*args)
            self.clients.add(process.pid)
        yield process
        self.clients.discard(process.pid)

    def processes(self):
        """The living ones. The adopted dead are reaped."""
        found = [pid for pid in descendants(os.getpid()) if pid not in self.earlier]
        with self.lock:
            for pid in set(found) - self.clients:
                with suppress(ChildProcessError):
                    os.waitpid(pid, os.WNOHANG)
        return [pid for pid in found if is_alive(pid)]

    def is_fair_game(self, pid):
        while pid and pid != os.getpid() and pid not in self.spared:
            pid = int(status_of(pid).get("PPid", 0))
        return pid == os.getpid()

    def kill_one(self, title, fraction):
        """Whether it has ended a process with that title."""
        found = [pid for pid in self.processes() if proc_text(pid, "cmdline").startswith(title)]
        found = list(filter(self.is_fair_game, found))
        with suppress(ProcessLookupError, IndexError):
            pid = found[int(fraction * len(found))]
            # The handle comes before the check, so a reused id cannot get the signal.
            with open(os.pidfd_open(pid), "rb", 0) as handle:
                if self.is_fair_game(pid):
                    signal.pidfd_send_signal(handle.fileno(), signal.SIGKILL)
                    assert select.select([handle], [], [], PATIENCE)[0], f"{title!r} lives on"
                    return True
        return False

    def held_by_steady(self):
        """The descriptors of its supervisor and init, as far as this user may look into them.

        None while it has any other process than the one keeper that waits for the next exec.
        """
        supervisor, init, *others = (self.spared[0], *descendants(self.spared[0]))
        if len(others) > 1:
            return None
        held = Counter()
        for pid in (supervisor, init):
            with suppress(PermissionError):
                # Each file of the events is opened on its first use, and stays open.
                fds = Path(f"/proc/{pid}/fd")
                held[pid] = sum(
                    "/events/" not in os.path.realpath(fds / n) for n in os.listdir(fds)
                )
        return held

    def start_steady(self):
        script = ("--", "echo", "the log is open from here on")
        self.stockade("exec", "steady", "-d", "--create", *self.jails["steady"], *script).ok()
        self.spared.append(self.stockade("inspect", "steady", "--json").json()["pid"])
        wait_until(lambda: self.stockade("logs", "steady").ok())
        return wait_until(self.held_by_steady)

    def leftovers(self):
        folder = str(self.stockade.dir)
        tables = (proc_text("self", "mountinfo") + proc_text("self", "net/unix")).splitlines()
        return [
            *(f"process {pid}: {proc_text(pid, 'cmdline')!r}" for pid in self.processes()),
            *(line for line in tables if folder in line),
            *self.state.glob("jails/*"),
        ]


def shared_places():
    """Where jails make cgroups and temporary layers. Other tests' come and go there too."""
    found = set(Path("/var/tmp").glob("stockade-" + "[0-9a-f]" * 16))
    for folder, names, _ in os.walk("/sys/fs/cgroup"):
        found |= {Path(folder, name) for name in names if name.startswith("stockade-")}
    return found


def eventually_none(find):
    with suppress(AssertionError):
        wait_until(lambda: not find())
    assert not find(), find()


@contextmanager
def surroundings():
    """Adopts orphans, and yields the port of a server on the loopback."""
    prctl = ctypes.CDLL(None).prctl
    assert prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    with socketserver.TCPServer(("127.0.0.1", 0), Greeter) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
            prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


def soak(stockade, seed, operations, client_count):
    """Runs the crowd, checks what it leaves, and returns the counts."""
    places = shared_places()
    with surroundings() as port:
        crowd = Crowd(stockade, port, ("--memory", "256M", "--pids", "200", "--cpus", "1"))
        held = crowd.start_steady()
        clients = [Client(crowd, number, seed) for number in range(client_count)]
        with ThreadPoolExecutor(client_count) as pool:
            list(pool.map(lambda client: client.work(operations / client_count), clients))
        for client in clients:
            client.settle()
        crowd.stockade("exec", "steady", "true").ok()
        eventually_none(lambda: wait_until(crowd.held_by_steady) - held)
        assert is_alive(crowd.spared[0])
        for jail, options in crowd.jails.items():
            stockade("exec", jail, "--create", *options, "--", "true").ok()
            stockade("rm", jail, "--grace", "50ms").ok()
        eventually_none(crowd.leftovers)
    made = shared_places() - places
    eventually_none(lambda: made & shared_places())
    counts = sum((client.counts for client in clients), Counter())
    print(f"{stockade.user.name}, seed {seed}: {dict(sorted(counts.items()))}")
    assert not crowd.surprises, "\n".join(map(str, crowd.surprises))
    assert [name for name in os.listdir(crowd.workspace) if not name.startswith("own")] == []
    assert counts["acknowledged"] > operations / 2
    assert counts["writes verified"] > 0
    rounds = operations // client_count // CALLS_PER_KILL
    assert counts["killed client"] >= rounds * client_count > 0
    for victim in VICTIMS:
        assert counts[f"killed {victim}"] >= rounds * (client_count // len(VICTIMS)) > 0, victim
    return counts
