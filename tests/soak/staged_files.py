"""A model of two staged jails on one folder, beside a host that keeps changing it.

Every write adds a line that names its author, its number and its path, so a file's text names its
version. The folder has three kinds of places:

- Contested paths, which both jails and the host change. What happens there depends on timing, so
  the model only checks that each change on the host had a right to happen.
- Each jail's own folder, which nobody else changes. There the result is known exactly, and no
  conflict is ever due.
- The folder "busy", which only the host changes, and which must stay just as it left it.
"""

import itertools
import os
import random
import re
import stat
from collections import Counter
from contextlib import suppress

from named import Jail
from rivals import Call, damage_a_record, injecting, kill_a_supervisor, run_together
from staged import snapshot

FILES = ["a", "b", "d/a", "d/b", "d/s/a", "d/s/b", "e/a"]
FOLDERS = ["d", "d/s", "e"]
NAMES = ["one", "two"]
BRIEF = "brief"  # the ephemeral jail
MANY = 70  # more changed paths than a supervisor notes between two calls
DRAFT = ".stockade-draft"
# System calls at which to kill an apply or a discard, and how many of each to let pass at most.
KILL_POINTS = {"renameat": 5, "renameat2": 2, "unlinkat": 8, "write": 8, "fchmod": 3, "syncfs": 1}
# For scripts: makes a path's folder, and fails unless a file can be written there.
PREPARE = 'prepare() { mkdir -p "$(dirname "$1")" && [ ! -L "$1" ] && [ ! -d "$1" ]; }\n'

GONE = "there is no jail named"
NO_PATH = "is neither in the jail"
STOPPED = "^(137|143) |was killed|jail (ended|stopped|was stopped)|signal (9|15) |launcher is gone"


def covers(paths, path):
    """Whether a selection includes the path. An empty one includes all."""
    return not paths or any(f"{path}/".startswith(f"{above}/") for above in paths)


def touches(paths, path):
    """The same, or the path is a file where the selection needs a folder."""
    return covers(paths, path) or any(covers([path], below) for below in paths)


def only(paths, files):
    return {path: text for path, text in files.items() if covers(paths, path)}


def is_contested(path):
    return not path.startswith(("own-", "busy/"))


def copied(paths, source, target):
    """`target`, with the selection as it is in `source`."""
    return {p: text for p, text in target.items() if not covers(paths, p)} | only(paths, source)


def parse_listing(text):
    files = {}
    for line in text.splitlines(True):
        path, rest = line[2:].split(":")
        files[path] = files.get(path, "") + rest
    return {path: text for path, text in files.items() if DRAFT not in path}


class StagedJail(Jail):
    """A jail, and what is known of it. `prefix` leads from its mount to the model's paths."""

    def __init__(self, stockade, name, mount, prefix):
        super().__init__(stockade, name)
        self.mount, self.prefix, self.own = mount, prefix, f"own-{name}"
        self.forget()

    def forget(self):
        self.pending = {}  # what it wrote, and is surely neither applied nor discarded
        self.offered = {}  # what it wrote, and may be neither
        self.deleted = set()  # the paths that it deleted, likewise
        self.replaced = set()  # each (path, text) that it saw and then overwrote or deleted
        self.known = set()  # each (path, text) that it has seen
        self.own_view = None  # of its own folder; None if it has to look first
        self.is_damaged = False
        self.is_blind = False  # see note_blindness()

    def run(self, script, *options):
        """Returns its files before and after the script."""
        others = f"-path ./busy -o -path './own-*' ! -path './{self.own}*'"
        look = (
            f"find . \\( {others} \\) -prune -o -type f -exec grep -H '' {{}} + "
            "-o -type l -printf '%p:>%l\\n' 2>/dev/null || :"
        )
        steps = f"cd ./{self.prefix}; {look}; echo ===; ({script}) 2>/dev/null || :; {look}"
        outcome = self.sh(PREPARE + steps, *options)
        assert outcome.status == 0, outcome.stderr
        return map(parse_listing, outcome.stdout.split("===\n"))

    def paths_in(self, listed):
        return [path.removeprefix(self.prefix) for path in listed]

    def changes(self):
        outcome = self("diff", "--stat", "--json")
        outcome.ok()
        return self.paths_in(change["path"] for change in outcome.json()["changes"])

    def selection(self, call):
        return self.paths_in(arg for arg in call.args if not arg.startswith("--"))

    def possible_changes(self):
        """Without its record, a layer's old copies cannot be told from changes."""
        old = {path for path, _ in self.known} if self.is_damaged else set()
        return self.offered.keys() | self.deleted | old

    def let_go(self, is_settled, surely):
        """Takes the paths for which `is_settled` holds as applied or discarded."""
        self.pending = {p: text for p, text in self.pending.items() if not is_settled(p)}
        if surely:
            self.offered = {p: text for p, text in self.offered.items() if not is_settled(p)}
            self.deleted = {p for p in self.deleted if not is_settled(p)}


class BusyHost:
    """Changes the folder while calls run, and notes which of its writes must survive them.

    A write between apply's last look at a path and its rename or removal may be lost. A write that
    makes a new name is safe from that. So is one after which the folder has no draft and the path
    is still that file, unless a jail is about to remove the path, which takes no draft.
    """

    def __init__(self, history):
        self.history, self.dir = history, history.dir
        self.random = random.Random(history.random.random())
        self.busy = only(["busy"], history.host)
        self.wrote = {}  # contested path: the line that it added, or None if it deleted the file
        self.certain = set()
        self.due_at = 0

    def act(self, elapsed):
        if elapsed < self.due_at:
            return
        self.due_at = elapsed + self.random.uniform(0, 0.02 + elapsed / 10)
        self.history.counts["host writes during calls"] += 1
        if self.random.random() < 0.7 or len(self.wrote) >= 3:
            self.change_busy_file()
            return
        folder = self.random.choice(FOLDERS)
        path = self.random.choice([*FILES, f"{folder}/new{self.random.randrange(3)}"])
        if path not in self.wrote:
            with suppress(OSError):  # it or its folder is not there, or is of another type
                self.change_contested_file(path)

    def new_file(self, text):
        return self.history.stockade.file("fresh", text)

    def change_busy_file(self):
        path, other = (f"busy/{name}" for name in self.random.sample("abcd", 2))
        if path not in self.busy and other in self.busy:
            os.link(self.dir / other, self.dir / path)
            self.busy[path] = self.busy[other]
        elif path in self.busy and self.random.random() < 0.5:
            os.unlink(self.dir / path)
            del self.busy[path]
        else:
            self.busy[path] = self.history.version("host", path) + "\n"
            os.rename(self.new_file(self.busy[path]), self.dir / path)

    def change_contested_file(self, path):
        file, line = self.dir / path, self.history.version("host", path) + "\n"
        how = self.random.choice(["edit", "edit", "replace", "delete"])
        if not os.path.lexists(file):
            how, fresh = "create", self.new_file(line)
            try:
                os.link(fresh, file)
            finally:
                fresh.unlink()
        elif how == "delete":
            file.unlink()
        elif how == "replace":
            os.rename(self.new_file(line), file)
        else:
            with open(os.open(file, os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW), "w") as opened:
                if os.fstat(opened.fileno()).st_nlink > 1:
                    return
                opened.write(line)
        self.wrote[path] = None if how == "delete" else line
        print("  host meanwhile:", how, line.strip())
        may_go = any(path in jail.deleted for jail in self.history.jails) or any(
            touches([path], p) and p != path for jail in self.history.jails for p in jail.offered
        )
        if how == "create" or (
            how != "delete"
            and not may_go
            and not os.path.lexists(file.parent / DRAFT)
            and file.read_text().endswith(line)
        ):
            self.certain.add(path)


class FileHistory:
    def __init__(self, stockade, seed, counts: Counter):
        self.stockade, self.counts = stockade, counts
        self.random = random.Random(seed)
        self.numbers = itertools.count(1)
        # The second jail stages either the same folder, or one inside the first jail's.
        self.top = stockade.folder(f"project-{seed}")
        prefix = self.random.choice(["", "", "inner/"])
        self.dir = stockade.folder(self.top / prefix)
        self.fill()
        self.linked = set()  # each contested (path, inode) that has had a second name
        self.jails = [
            StagedJail(stockade, NAMES[0], self.top, prefix),
            StagedJail(stockade, NAMES[1], self.dir, ""),
        ]
        for jail in self.jails:
            jail.start("--stage", jail.mount)
        self.host = self.read_host()

    def fill(self):
        owns = [f"own-{name}/" for name in (*NAMES, BRIEF)]
        for path in ("busy/a", *(place + file for place in ("", *owns) for file in FILES)):
            self.stockade.file(self.dir / path, self.version("first", path) + "\n")
        for own in owns:
            self.stockade.folder(self.dir / own / "many")
            os.link(self.dir / own / "a", self.dir / own / "linked")

    def version(self, author, path):
        return f"{author}.{next(self.numbers)}.{path}"

    def read_host(self):
        return {
            path: data.decode() if kind == "file" else f">{data}\n"
            for path, (kind, _, data) in snapshot(self.dir).items()
            if kind != "folder" and DRAFT not in path
        }

    def folders(self):
        return {(p, os.stat(self.dir / p).st_ino) for p in FOLDERS if (self.dir / p).is_dir()}

    def note_blindness(self, folders_before):
        """Marks the jails as due for a restart after what a running one cannot follow.

        It cannot list a folder that the host has removed. Nor can stockade tell an edit from an old
        file that took the path's place, lost its other names, and was edited then or later.
        """
        is_lost = bool(folders_before - self.folders())
        for path in FILES + FOLDERS:
            with suppress(OSError):
                status = os.lstat(self.dir / path)
                if stat.S_ISREG(status.st_mode) and status.st_nlink > 1:
                    self.linked.add((path, status.st_ino))
                elif (
                    path,
                    status.st_ino,
                ) in self.linked and status.st_ctime - status.st_mtime < 0.5:
                    self.linked.remove((path, status.st_ino))
                    is_lost = True
        for jail in self.jails:
            jail.is_blind |= is_lost

    def edit_script(self, author, place=""):
        files = [*FILES, "linked"] if place else FILES
        path, folder, either = (
            place + self.random.choice(x) for x in (files, FOLDERS, FILES + FOLDERS)
        )
        line, other = self.version(author, path), self.version(author, either)
        make = f"prepare {path} &&"
        scripts = [
            *[f"{make} echo {line} >>{path}"] * 4,
            f"{make} echo {line} >{place}new && mv -T {place}new {path}",
            f"rm -r {either}",
            f"rm -r {folder}; {make} echo {line} >{path}",
            f"rm -rf {either} && echo {other} >{either}",
            f"rm -rf {either} && ln -s {other} {either}",
        ]
        if author == "host":
            scripts.append(f"[ -f {either} ] && {make} ln -f {either} {path}")
        return self.random.choice(scripts)

    # The steps that run alone.

    def look(self, jail, script=":"):
        """Runs the script in the jail, and notes what it changed."""
        if jail.is_blind:
            jail("stop").ok()
            jail.is_blind = False
        print(f"{jail.name}: {script}")  # shown on a failure, as the other steps are
        before, after = jail.run(script)
        assert jail.pending.items() <= before.items(), "the jail's work is lost"
        if jail.own_view is not None and not jail.is_damaged:
            assert only([jail.own], before) == jail.own_view
        gone = before.items() - after.items()
        jail.let_go(dict(gone).__contains__, surely=False)
        jail.replaced |= gone
        jail.deleted |= before.keys() - after.keys()
        for path, text in after.items() - before.items():
            jail.pending[path] = jail.offered[path] = text
        jail.known |= before.items() | after.items()
        jail.own_view = only([jail.own], after)
        assert self.read_host() == self.host, "the jail wrote to the host"
        return after

    def edit_in_jail(self):
        jail = self.random.choice(self.jails)
        scripts = [self.edit_script(jail.name, place) for place in ("", f"{jail.own}/")]
        if self.random.random() < 0.1:
            self.counts["large layers"] += 1
            line = self.version(jail.name, f"{jail.own}/many/$n")
            scripts.append(f"for n in $(seq {MANY}); do echo {line} >{jail.own}/many/$n; done")
        self.look(jail, "; ".join(scripts))

    def edit_on_host(self):
        script, folders = self.edit_script("host"), self.folders()
        print("host:", script)
        self.stockade.program("sh", "-c", PREPARE + script, cwd=self.dir)
        self.host = self.read_host()
        self.note_blindness(folders)
        for jail in self.jails:
            jail.is_blind |= "rm -r" in script

    def damage(self):
        jail = self.random.choice(self.jails)
        damage_a_record(jail, self.random)
        jail.is_damaged = True

    def review(self):
        jail = self.random.choice(self.jails)
        print("review", jail.name)
        self.check_listed(jail, jail.changes())
        assert self.read_host() == self.host, "diff wrote to the host"

    def check_listed(self, jail, listed):
        assert jail.pending.keys() <= set(listed), "diff hides the jail's work"
        if jail.own_view is not None and not jail.is_damaged:
            differing = jail.own_view.items() ^ only([jail.own], self.host).items()
            assert {path for path, _ in differing} <= set(listed)

    # The calls that run together.

    def draw_call(self, jail):
        [verb] = self.random.choices(
            ["apply", "discard", "diff", "stop", "exec", "rm"], [12, 4, 2, 3, 2, 1]
        )
        call = Call(jail, verb, starts_at=self.random.choice([0, self.random.uniform(0, 0.04)]))
        call.args = {"exec": ("--", "true"), "stop": (), "rm": ()}.get(verb, ("--json",))
        if verb not in ("apply", "discard"):
            return call
        if verb == "apply" and self.random.random() < 0.3:
            call.args += ("--force",)
        changed = sorted(p for p in jail.offered.keys() | jail.deleted if "/many/" not in p)
        if changed and self.random.random() < 0.35:
            names = self.random.choice(changed).split("/")
            call.args += (jail.prefix + "/".join(names[: self.random.randint(1, len(names))]),)
        fate = self.random.random()
        point = self.random.choice(sorted(KILL_POINTS))
        if fate < 0.25:
            when = self.random.randint(1, KILL_POINTS[point])
            call.via = injecting(point, f"signal=KILL:when={when}")
        elif fate < 0.35:
            call.killed_at = call.starts_at + self.random.uniform(0, 0.05)
        elif fate < 0.55:  # so that the others fall into the middle of it
            call.via = injecting(point, "delay_enter=15000:when=1..6")
        return call

    def start_brief_jail(self):
        """Returns a slow apply, during which its ephemeral jail is likely to idle out."""
        jail = StagedJail(self.stockade, BRIEF, self.dir, "")
        idle = f"idle_timeout: '{self.random.randint(20, 150)}ms'"
        script = "; ".join(self.edit_script(BRIEF, f"{jail.own}/") for _ in range(4))
        print(f"{BRIEF}: {script}")
        options = "--stage", self.dir, "--set", f"lifecycle {{ ephemeral: true {idle} }}"
        _, after = jail.run(script, "--create", *options)
        jail.own_view = only([jail.own], after)
        self.counts["ephemeral jails"] += 1
        return Call(jail, "apply", ("--json",), injecting("openat2", "delay_enter=2000"))

    def run_calls(self):
        calls = [
            self.draw_call(self.random.choice(self.jails))
            for _ in range(self.random.choice([1, 2, 2, 3, 4]))
        ]
        brief = [self.start_brief_jail()] if self.random.random() < 0.1 else []
        host, folders = BusyHost(self), self.folders()
        kill_times = [self.random.uniform(0, 0.05)] if self.random.random() < 0.12 else []
        is_rough = bool(kill_times)

        def meanwhile(elapsed):
            host.act(elapsed)
            if kill_times and elapsed >= kill_times[0]:
                print("  a supervisor is killed")
                kill_times.clear()
                self.counts["killed supervisors"] += kill_a_supervisor(self.stockade, host.random)

        print("together:")
        run_together(self.stockade, calls + brief, meanwhile)
        self.judge(calls, host, is_rough, brief)
        self.note_blindness(folders)
        for jail in self.jails:
            self.recover(jail, [call for call in calls if call.jail is jail])

    def judge(self, calls, host, is_rough=False, brief=()):
        before, self.host = self.host, self.read_host()
        for call in calls:
            self.check_ending(call, calls, is_rough)
        applies = [call for call in calls if call.verb == "apply"]
        assert only(["busy"], self.host) == host.busy, "a file that no jail changed is changed"
        for path in filter(is_contested, sorted(before.keys() | self.host.keys() | host.certain)):
            self.check_contested(path, before.get(path), applies, host)
        for call in applies:
            self.check_arrival(call, calls, host)
        self.check_brief_jail(brief, before)
        for jail in self.jails:
            own_calls = [call for call in calls if call.jail is jail]
            self.check_own_folder(jail, own_calls, only([jail.own], before))
            for call in own_calls:
                self.note_effect(call, calls, host)

    def check_ending(self, call, calls, is_rough):
        jail, outcome = call.jail, call.outcome
        name = "apply --force" if call.is_forced else call.verb
        self.counts[f"killed {call.verb}" if call.was_killed else name] += 1
        if call.was_killed:
            assert call.killed_at is not None or "signal=KILL" in str(call)
            return
        rivals = {other.verb for other in calls if other.jail is jail and other is not call}
        if outcome.status not in (0, 1):
            excuses = [NO_PATH] + [GONE] * ("rm" in rivals)
            if call.verb in ("exec", "discard") and (is_rough or rivals & {"rm", "stop"}):
                excuses.append(STOPPED)
            said = f"{outcome.status} {outcome.stderr}{outcome.stdout}"
            assert re.search("|".join(excuses), said), f"{call}: {said}"
        elif call.verb in ("apply", "discard"):
            report = call.report
            conflicts = jail.paths_in(report["conflicts"])
            failed = jail.paths_in(entry["path"] for entry in report["failed"])
            self.counts["conflicts"] += len(conflicts)
            print(f"  {jail.name} {call.verb}: conflicts {conflicts}, failed {report['failed']}")
            assert bool(report["error"]) == bool(outcome.status) == bool(conflicts or failed)
            # A discard writes through an overlay, which can hold on to what the host has replaced.
            assert all(map(is_contested, failed)) if call.verb == "discard" else not failed
            if not jail.is_damaged:
                assert all(map(is_contested, conflicts)), "apply's own work counts as the host's"

    def check_contested(self, path, old, applies, host):
        """A host file changes only to what a jail wrote there, and goes only if one deleted it."""
        new = self.host.get(path)
        callers = [call for call in applies if touches(call.jail.selection(call), path)]
        forcing = [call.jail for call in callers if call.is_forced]
        if path in host.wrote:
            line = host.wrote[path]
            if new is None if line is None else (new or "").endswith(line):
                return
            assert forcing or path not in host.certain, f"the host's write to {path} is lost"
        elif new == old:
            return
        elif old is not None and not forcing:
            assert any((path, old) in call.jail.replaced for call in callers), (
                f"{path} is lost, although no jail had seen {old!r}"
            )
        if new is None:
            # With --force, a folder with the jail's changes takes the place of a file.
            assert any(path in call.jail.deleted for call in callers) or any(
                covers([path], p) and p != path for jail in forcing for p in jail.possible_changes()
            ), f"{path} is gone, although no jail had deleted it"
        else:
            assert any(
                jail.offered.get(path) == new or (jail.is_damaged and (path, new) in jail.known)
                for jail in (c.jail for c in callers if covers(c.jail.selection(c), path))
            ), f"{path} became {new!r}, which no jail had written there"

    def check_arrival(self, call, calls, host):
        """What an apply does not report as a conflict is on the host, unless forced out again."""
        jail = call.jail
        if not call.report or any(c.jail is jail and c.verb in ("discard", "rm") for c in calls):
            return
        conflicts = jail.paths_in(call.report["conflicts"])
        forcing = [other for other in calls if other.is_forced and other.jail is not jail]
        for path, text in only(jail.selection(call), jail.pending).items():
            assert (
                self.host.get(path) == text
                or path in conflicts
                or path in host.wrote
                or (is_contested(path) and forcing)
            ), f"{call} succeeded, but the host lacks {text!r}"

    def check_own_folder(self, jail, calls, before):
        """The result is that of some order of the calls."""
        after, view = only([jail.own], self.host), jail.own_view
        if view is None:
            view = before
        carrying = [c for c in calls if c.verb in ("apply", "discard", "rm")]
        carrying = [c for c in carrying if NO_PATH not in c.outcome.stderr + c.outcome.stdout]
        if not any(call.verb == "apply" for call in carrying):
            assert after == before
        if jail.is_damaged:
            assert after.items() <= before.items() | jail.known
            assert before.keys() - after.keys() <= jail.deleted
            return
        assert after.items() <= before.items() | view.items()
        assert before.items() & view.items() <= after.items()
        if any(call.outcome.status not in (0, 1) for call in carrying):
            jail.own_view = view if all(call.verb == "apply" for call in carrying) else None
            return
        selected = [path for call in carrying for path in jail.selection(call)]
        if any(p != path and covers([p], path) for path in selected for p in before | view):
            jail.own_view = None  # whether a file gives way depends on empty folders too
            return
        views = []
        for order in itertools.permutations(carrying):
            on_host, in_jail = before, view
            for call in order:
                if call.verb == "apply":
                    on_host = copied(jail.selection(call), in_jail, on_host)
                else:
                    in_jail = copied(jail.selection(call), on_host, in_jail)
            if on_host == after:
                views.append(in_jail)
        assert views, f"no order of the calls gives {after}"
        jail.own_view = views[0] if all(each == views[0] for each in views) else None

    def check_brief_jail(self, calls, before):
        own = [f"own-{BRIEF}"]
        expected = only(own, before)
        for call in calls:
            status, said = call.outcome.status, call.outcome.stderr + call.outcome.stdout
            assert status == 0 or GONE in said, said
            if status == 0 and call.report["applied"]:
                expected = call.jail.own_view
            removal = call.jail("rm")
            assert removal.status == 0 or GONE in removal.stderr
        assert only(own, self.host) == expected, "an ephemeral jail's changes arrived in part"

    def note_effect(self, call, calls, host):
        jail, paths, report = call.jail, call.jail.selection(call), None
        if call.verb in ("apply", "discard") and (report := call.report):
            left = jail.paths_in([*report["conflicts"], *(f["path"] for f in report["failed"])])
            jail.let_go(lambda p: covers(paths, p) and not (left and touches(left, p)), surely=True)
        if call.verb == "discard":
            jail.let_go(lambda path: touches(paths, path), surely=False)
        elif call.verb == "apply":
            # What a killed apply wrote may have been replaced at once.
            has_rival = any(other.verb == "apply" and other.jail is not jail for other in calls)
            jail.let_go(
                lambda path: (
                    self.host.get(path) == jail.pending[path]
                    or (report and path in jail.paths_in(report["applied"]))
                    or (not report and is_contested(path) and (has_rival or path in host.wrote))
                ),
                surely=False,
            )

    def recover(self, jail, calls):
        if any(call.verb == "rm" for call in calls):
            jail.forget()
            jail.start("--stage", jail.mount)
        if jail.own_view is None:
            self.look(jail)

    # The whole.

    def step(self):
        steps = [self.edit_in_jail, self.edit_on_host, self.run_calls, self.review, self.damage]
        [step] = self.random.choices(steps, [40, 14, 36, 8, 2])
        self.counts[step.__name__.replace("_", " ")] += 1
        step()

    def run_alone(self, jail, verb, *args):
        call = Call(jail, verb, ("--json", *args))
        run_together(self.stockade, [call])
        self.judge([call], BusyHost(self))
        return call.report

    def finish(self):
        """Each jail's work arrives in the end, and leaves nothing behind."""
        for jail in self.jails:
            jail.is_blind = True
            self.look(jail)
            conflicts = jail.paths_in(self.run_alone(jail, "apply", "--force")["conflicts"])
            for path in conflicts:  # a file cannot take the place of what the jail never had
                assert (self.dir / path).is_dir(), f"--force leaves {path}"
            for path in jail.changes():
                assert (conflicts and touches(conflicts, path)) or (
                    jail.is_damaged and DRAFT in path
                )
            if conflicts or jail.is_damaged:
                self.run_alone(jail, "discard")
            jail.is_blind = True
            view = self.look(jail)
            assert view == {p: t for p, t in self.host.items() if is_contested(p)} | only(
                [jail.own], self.host
            )
            jail("rm").ok()
