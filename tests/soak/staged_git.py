"""A model of two staged jails and a host that all use git in one repository.

Every edit adds a line that occurs nowhere else. Nobody deletes a file or a ref, or stages an old
version, so an apply that does one of these has lost or undone somebody's work.
"""

import itertools
import random
import re
from collections import Counter
from dataclasses import dataclass

from named import Jail
from rivals import Call, damage_a_record, injecting, run_together

NAMES = ["one", "two"]
BRANCHES = ["main", "topic", "fix"]
# System calls at which to kill an apply, and how many of each to let pass at most.
KILL_POINTS = {"renameat": 6, "linkat": 3, "unlinkat": 10, "syncfs": 1, "fsync": 3}
# For an apply that is to be killed, together with the process that writes the refs.
SLOW_WRITES = injecting("renameat,linkat", "delay_exit=25000", "-f", "-bexecve")
IDENTITY = "git config user.name Tester; git config user.email tester@localhost"
LIST_REFS = "git for-each-ref --format='ref %(refname) %(objectname)' refs/heads refs/tags"
# What may make an apply give up on the repository for now, while the host's git runs.
HOST_IS_BUSY = "the host's git (holds|keeps changing)"


@dataclass
class State:
    """Of the host's repository."""

    refs: dict
    stashes: set
    staged: set  # (path, id in HEAD, id in the index) where those differ


def facts(output, kind):
    """The words of the lines that start with `kind`."""
    return [tuple(line.split()[1:]) for line in output.splitlines() if line.startswith(f"{kind} ")]


def repositories_of(call):
    """The last release reports none, and should fail here for what it does, not for its JSON."""
    return call.report.get("repositories", [])


class GitJail(Jail):
    def __init__(self, stockade, name):
        super().__init__(stockade, name)
        self.forget()

    def forget(self):
        self.owed = {}  # the refs that it has moved, and that have not reached the host
        self.given_up = set()  # the commits that it amended, and the stashes that it dropped
        self.saw_repack = False  # which can break git in a running overlay


class GitHistory:
    def __init__(self, stockade, seed, counts: Counter):
        self.stockade, self.counts = stockade, counts
        self.random = random.Random(seed)
        self.numbers = itertools.count(1)
        self.dir = stockade.folder(f"project-{seed}")
        self.staged = set()  # each (path, id) that somebody staged, and did not commit at once
        self.on_host(
            f"git init -q -b main; {IDENTITY}; git config gc.auto 0\n"
            f"for name in shared host {' '.join(NAMES)}; do echo first >$name-1; done\n"
            "git add .; git commit -qm first; git branch topic"
        )
        self.jails = [GitJail(stockade, name).start("--stage", self.dir) for name in NAMES]

    def on_host(self, script):
        outcome = self.stockade.program("sh", "-ec", script, cwd=self.dir)
        assert outcome.status == 0, f"{script}: {outcome.stdout}{outcome.stderr}"
        return outcome.stdout

    def read_host(self):
        """Also checks that the repository is sound."""
        output = self.on_host(
            f"git fsck --no-dangling >&2; {LIST_REFS}; git stash list --format='stash %H'\n"
            "git diff-index --cached HEAD | sed 's/^/staged /'"
        )
        return State(
            dict(facts(output, "ref")),
            {commit for (commit,) in facts(output, "stash")},
            {(path, old, new) for _, _, old, new, _, path in facts(output, "staged")},
        )

    def missing_from(self, commit, *tips):
        """The commits that `commit` leads to, and none of the tips does."""
        return set(self.on_host(f"git rev-list {commit} --not {' '.join(tips)} --").split())

    def locks(self):
        return sorted(str(path.relative_to(self.dir)) for path in self.dir.glob(".git/**/*.lock"))

    def scripts(self, author, may_share=True):
        """Each thing that an author can do. The scripts print what the model has to know."""
        word = f"{author}.{next(self.numbers)}"
        owner = "shared" if may_share and self.random.random() < 0.15 else author
        file, branch = f"{owner}-{self.random.randint(1, 2)}", self.random.choice(BRANCHES)
        add = f"echo {word} >>{file} && git add {file}"
        tell = f"echo staged {file} $(git rev-parse :{file})"
        commit = f"git commit -qm {word}"
        return {
            "commit": f"{add} && if {commit}; then echo committed {word}; else {tell}; fi",
            "amend": f"old=$(git rev-parse HEAD) && {add} && "
            f"if {commit} --amend; then echo gave-up $old; else {tell}; fi",
            "branch": f"git branch {word} && echo made refs/heads/{word}",
            "tag": f"git tag {self.random.choice(['', '-m note'])} {word} && "
            f"echo made refs/tags/{word}",
            "same tag": f"git tag v{self.random.randint(1, 2)}",
            "switch": f"git switch -q {branch} || git switch -qc {branch}",
            "stash": f"echo {word} >>{author}-1 && git stash -q",
            "drop stash": "old=$(git rev-parse stash@{0}) && git stash drop -q && "
            "echo gave-up $old",
            "stage": f"{add} && {tell}",
            "status": f"touch -c {author}-1 && git status -s >/dev/null",
            "gc": "git gc -q",
        }

    def draw_script(self, author):
        scripts = self.scripts(author)
        [name] = self.random.choices(list(scripts), [12, 3, 2, 1, 1, 3, 2, 1, 3, 3, 2])
        self.counts[f"git {name}"] += 1
        return name, scripts[name]

    def note_repack(self):
        for jail in self.jails:
            jail.saw_repack = True

    # The steps that run alone.

    def work_in_jail(self):
        jail = self.random.choice(self.jails)
        name, script = self.draw_script(jail.name)
        outcome = jail.sh(f"set +e; {LIST_REFS}; echo ===; {script}; {LIST_REFS}; :")
        assert outcome.status == 0, outcome.stderr
        before, after = outcome.stdout.split("===\n")
        moved = dict(set(facts(after, "ref")) - set(facts(before, "ref")))
        print(f"{jail.name}: {script}\n  {moved} {outcome.stderr.strip()}")
        if name != "gc":  # which can only uncover what the host has done
            jail.owed |= moved
        jail.given_up |= {commit for (commit,) in facts(after, "gave-up")}
        self.staged |= set(facts(after, "staged"))

    def work_on_host(self):
        name, script = self.draw_script("host")
        outcome = self.stockade.program("sh", "-c", script, cwd=self.dir)
        print(f"host: {script}\n  {outcome.stderr.strip()}")
        assert ".lock" not in outcome.stderr
        self.staged |= set(facts(outcome.stdout, "staged"))
        if name == "gc":
            self.note_repack()

    def stop(self):
        jail = self.random.choice(self.jails)
        print("stop", jail.name)
        jail("stop").ok()

    def damage(self):
        damage_a_record(self.random.choice(self.jails), self.random)

    def start_afresh(self, jail):
        print("discard", jail.name)
        jail("stop").ok()
        assert jail("discard").status == 0
        jail.forget()

    # Applies.

    def draw_apply(self, jail):
        call = Call(jail, "apply", ("--json", *["--force"] * (self.random.random() < 0.35)))
        fate, point = self.random.random(), self.random.choice(sorted(KILL_POINTS))
        when = self.random.randint(1, KILL_POINTS[point])
        if fate < 0.15:
            call.via = injecting(point, f"signal=KILL:when={when}")
        elif fate < 0.4:
            call.via = SLOW_WRITES
        elif fate < 0.5:
            call.killed_at = self.random.uniform(0, 0.3)
        return call

    def start_busy_host(self):
        """Only such commands as are safe beside another git."""
        names = self.random.choices(
            ["commit", "branch", "tag", "stage", "status", "gc"], [5, 1, 1, 1, 3, 1], k=4
        )
        if "gc" in names:
            self.note_repack()
        script = "\n".join(
            f"sleep {self.random.uniform(0, 0.06):.3f}; {self.scripts('host', False)[name]}"
            for name in names
        )
        print(f"host meanwhile:\n{script}")
        self.counts["applies beside the host's git"] += 1
        return self.stockade.spawn_program("sh", "-c", script, cwd=self.dir)

    def apply(self):
        jails = self.random.sample(self.jails, self.random.choice([1, 1, 2]))
        calls = [self.draw_apply(jail) for jail in jails]
        self.run_applies(calls, is_busy=self.random.random() < 0.4)
        for call in calls:
            if call.report and not self.has_delivered(call) and self.random.random() < 0.4:
                self.start_afresh(call.jail)

    def killer(self, calls):
        """Returns a function that kills all of the calls' processes soon after refs are drafted."""
        delay, drafted_at = self.random.uniform(0, 0.08), None

        def meanwhile(elapsed):
            nonlocal drafted_at
            if drafted_at is None and (self.dir / ".git/stockade-drafts/list").exists():
                drafted_at = elapsed
            while calls and drafted_at is not None and elapsed > drafted_at + delay:
                if (call := calls.pop()).process.poll() is None:
                    call.kill_all()

        return meanwhile

    def run_applies(self, calls, is_busy=False):
        before = self.read_host()
        print("together:")
        host = self.start_busy_host() if is_busy else None
        run_together(self.stockade, calls, self.killer([c for c in calls if c.via == SLOW_WRITES]))
        said = self.finish_busy_host(host) if host else ""
        for call in calls:
            self.check_ending(call, is_busy)
        self.read_host()
        if locks := self.locks():
            # Any jail's next apply has to clear them, whatever else it has to do.
            assert any(call.via == SLOW_WRITES for call in calls), f"{locks} are left"
            self.counts["locks left until the next apply"] += 1
            again = Call(self.random.choice(self.jails), "apply", ("--json",))
            run_together(self.stockade, [again])
            self.check_ending(again, is_busy=False)
            assert not self.locks()
            calls = [*calls, again]
        after = self.read_host()
        given_up = set().union(*(call.jail.given_up for call in calls))
        self.check_nothing_lost(before, after, given_up)
        self.check_hosts_new_work(said, before, after)
        self.check_index(before, after)
        for call in calls:
            self.check_arrival(call, after, given_up)

    def finish_busy_host(self, host):
        outcome = host.finish()
        print(f"  host: {outcome.stdout}{outcome.stderr}")
        self.staged |= set(facts(outcome.stdout, "staged"))
        # git reads the index before it locks it for a commit. One that loses the race for the
        # branch may thus have written an old index back, as it would beside any other git.
        if re.search("cannot lock ref 'HEAD': is at", outcome.stderr) and not self.locks():
            self.on_host("git reset -q")
        return outcome.stdout

    def has_delivered(self, call):
        return call.report and not any(each["error"] for each in repositories_of(call))

    def check_ending(self, call, is_busy):
        if call.was_killed:
            assert call.killed_at is not None or call.via
            self.counts["killed apply"] += 1
            return
        report = call.report
        assert report, call.outcome
        print(f"  {call.jail.name}: {report['conflicts']} {report['failed']}")
        print("".join(f"    {r['error']} {r['refs']}" for r in repositories_of(call)))
        self.counts["apply --force" if call.is_forced else "apply"] += 1
        self.counts["repositories held back"] += not self.has_delivered(call)
        excuses = ["^$"]
        if is_busy:
            excuses.append(HOST_IS_BUSY)
        if call.via == SLOW_WRITES:
            excuses.append("was killed")
        if call.jail.saw_repack:
            excuses.append("cannot read the jail's|damaged or incomplete")
        for failure in report["failed"]:
            assert re.search("|".join(excuses), failure["error"]), failure

    def check_nothing_lost(self, before, after, given_up):
        assert before.stashes - given_up <= after.stashes, "a stash is lost"
        for name, old in before.refs.items():
            assert name in after.refs, f"{name} is lost"
            if after.refs[name] != old:
                assert name.startswith("refs/heads/"), f"{name} has moved"
                assert self.missing_from(old, after.refs[name]) <= given_up, f"{name} lost commits"

    def check_hosts_new_work(self, said, before, after):
        """What the host's git did during the applies is still there, and undid nothing."""
        assert {name for (name,) in facts(said, "made")} <= after.refs.keys()
        for (word,) in facts(said, "committed"):
            found = self.on_host(f"git log --branches --format=%H --grep='^{word}$'").split()
            assert found, f"the host's commit {word} is lost"
            for line in self.on_host(f"git diff-tree -r {found[0]}^ {found[0]}").splitlines():
                _, _, _, new, _, path = line.split()
                was_staged = (path, new) in self.staged or any(
                    (path, new) == (p, staged) for p, _, staged in before.staged
                )
                assert path.startswith("host-") or was_staged, f"{word} reverts {path}"

    def check_index(self, before, after):
        """The host's next plain `git commit` would commit only what somebody staged."""
        for path, _, new in after.staged - before.staged:
            assert (path, new) in self.staged, f"the index does not fit HEAD: {path} is {new}"

    def check_arrival(self, call, after, given_up):
        jail = call.jail
        for repository in repositories_of(call) if self.has_delivered(call) else []:
            for ref in (ref for ref in repository["refs"] if ref["kept_as"]):
                self.counts["refs kept apart"] += 1
                assert not self.missing_from(ref["jail"], ref["kept_as"])
        for name, tip in list(jail.owed.items()):
            kind, short = name.rsplit("/", 1)
            places = [
                ref
                for ref in after.refs
                if re.fullmatch(rf"{kind}/(stockade-{jail.name}(-\d+)?/)?{re.escape(short)}", ref)
            ]
            is_known = not self.stockade.program("git", "cat-file", "-e", tip, cwd=self.dir).status
            if is_known and places and self.missing_from(tip, *places) <= given_up:
                self.counts["refs delivered"] += 1
                del jail.owed[name]
            else:
                assert not self.has_delivered(call), f"{jail.name}'s {name} at {tip} is lost"

    # The whole.

    def step(self):
        steps = [self.work_in_jail, self.work_on_host, self.apply, self.stop, self.damage]
        [step] = self.random.choices(steps, [45, 20, 24, 10, 1])
        step()
        if step != self.apply:
            self.read_host()

    def finish(self):
        for jail in self.jails:
            self.run_applies([Call(jail, "apply", ("--json", "--force"))])
            jail("rm").ok()
        self.on_host("git commit -q --allow-empty -m last; git gc -q --prune=now")
        self.read_host()
