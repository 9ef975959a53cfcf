"""Seeded random histories of a staged folder, held to a model of what may never be lost.

Every write adds a line that occurs nowhere else, so a file's text names its version.
"""

import os
import random

import pytest
from staged import Project, snapshot

pytestmark = pytest.mark.slow

FILES = ["a", "b", "d/a", "d/b", "d/s/a", "d/s/b", "e/a"]
FOLDERS = ["d", "d/s", "e"]
SEEDS = range(int(os.environ.get("STOCKADE_TEST_SEEDS", "4")))
STEPS = 30
# An overlay may list a name that the host has taken away.
LOOK = """find . -type f -exec grep -H '' {} + -o -type l -printf '%p:>%l\\n' 2>/dev/null || :"""


def covers(paths, path):
    return not paths or any(f"{path}/".startswith(f"{above}/") for above in paths)


def only(paths, files):
    return {path: text for path, text in files.items() if covers(paths, path)}


def contents(folder):
    return {
        path: data.decode() if kind == "file" else f">{data}\n"
        for path, (kind, _, data) in snapshot(folder).items()
        if kind != "folder"
    }


class History:
    def __init__(self, stockade, seed, shared):
        self.random = random.Random(seed)
        self.shared = shared  # whether the host edits too
        self.project = Project(stockade, {path: f"first {path}\n" for path in FILES})
        self.host = contents(self.project.dir)
        self.known = set()  # each (path, text) that the jail has seen
        self.pending = {}  # what the jail wrote, and neither applied nor discarded
        self.look()

    def look(self, script=":"):
        print("jail:", script)  # shown on a failure, as the other steps are
        self.view = {}
        for line in self.project.sh(f"({script}) 2>/dev/null || :; {LOOK}").ok().splitlines(True):
            path, text = line[2:].split(":")
            self.view[path] = self.view.get(path, "") + text
        self.known |= self.view.items()

    def edit(self, word):
        path, folder = self.random.choice(FILES), self.random.choice(FOLDERS)
        either = self.random.choice(FILES + FOLDERS)
        make = f'mkdir -p "$(dirname {path})" && [ ! -L {path} ] &&'
        return self.random.choice(
            [
                f"{make} echo {word} >>{path}",
                f"{make} echo {word} >>{path}",
                f"{make} echo {word} >new && mv -T new {path}",
                f"rm -r {either}",
                f"rm -r {folder}; {make} echo {word} >{path}",
                f"rm -rf {either} && echo {word} >{either}",
                f"rm -rf {either} && ln -s /{word} {either}",
            ]
        )

    def in_jail(self, step):
        before = self.view
        self.look(self.edit(f"jail{step}"))
        self.pending = dict(self.pending.items() & self.view.items())
        self.pending |= {
            p: t for p, t in self.view.items() - before.items() if f"jail{step}\n" in t
        }

    def on_host(self, step):
        script = self.edit(f"host{step}")
        print("host:", script)
        self.project.stockade.program("sh", "-c", script, cwd=self.project.dir)
        if "rm -r" in script:  # a running overlay cannot list a folder that the host has removed
            self.project("stop").ok()
        self.host = contents(self.project.dir)
        self.look()

    def some_paths(self):
        changed = sorted(self.project.changes())
        if not changed or self.random.random() < 0.2:
            return []
        path = self.random.choice(changed)
        path = self.random.choice([path, path.split("/")[0]])
        print("path:", path)
        return [path]

    def apply(self, _):
        paths, before = self.some_paths(), self.host
        report = self.project("apply", "--json", *paths).json()
        assert (bool(report["error"]), report["failed"]) == (bool(report["conflicts"]), [])
        self.host = contents(self.project.dir)
        for path, text in before.items() - self.host.items():
            assert (path, text) in self.known, "the host's work is lost"
            assert covers(paths, path) or covers([path], paths[0])
        assert self.host.items() - before.items() <= only(paths, self.view).items()
        if not self.shared:
            assert (report["conflicts"], only(paths, self.host)) == ([], only(paths, self.view))
        self.pending = dict(self.pending.items() - self.host.items())
        self.look()

    def discard(self, _):
        paths = self.some_paths()
        if self.shared:  # a running overlay can hold on to what the host has replaced
            self.project("stop").ok()
        self.project.carry("discard", *paths)
        self.pending = {
            path: text
            for path, text in self.pending.items()
            if not covers(paths, path) and not covers([path], paths[0])
        }
        self.look()
        if not self.shared:
            assert only(paths, self.view) == only(paths, self.host)

    def restart(self, _):
        self.project("stop").ok()
        self.look()

    def check(self):
        assert contents(self.project.dir) == self.host
        assert self.pending.items() <= self.view.items(), "the jail's work is lost"
        listed = self.project.changes().keys()
        assert self.pending.keys() <= listed, "diff hides the jail's work"
        if not self.shared:
            assert {path for path, _ in self.view.items() ^ self.host.items()} <= listed


@pytest.mark.only("ordinary")
@pytest.mark.parametrize("shared", [False, True], ids=["alone", "shared"])
@pytest.mark.parametrize("seed", SEEDS)
def test_no_history_loses_or_hides_work(stockade, seed, shared):
    history = History(stockade, seed, shared)
    actions = [history.in_jail, history.on_host, history.apply, history.discard, history.restart]
    for step in range(STEPS):
        [action] = history.random.choices(actions, [6, 3 * shared, 3, 2, 1])
        print(step, action.__name__)
        action(step)
        history.check()
    history.project.carry("apply", "--force")
    assert history.pending.items() <= contents(history.project.dir).items()
    assert history.project.changes() == {}
    history.restart(STEPS)
    assert history.view == contents(history.project.dir)
