"""What the tests of git in a staged folder share."""

import os

import pytest
from harness import REPOSITORY
from staged import Project, snapshot

IDENTITY = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "A"), ("EMAIL", "a@example.com"))
}
JAILS_IDENTITY = "".join(f'env {{ key: "{k}" value: "{v}" }}' for k, v in IDENTITY.items())
FIRST = "echo a >a; echo b >b; git add .; git commit -qm first"
AGENT = "echo agent >a; git commit -qam agent"
HOST = "echo host >b; git commit -qam host"
DIVERGE = "git checkout -qb x; echo x >a; git commit -qam x; git checkout -q main"
DIVERGE += "; echo m >a; git commit -qam m"
SUBMODULE = (
    f"git init -q ../lib; (cd ../lib; {FIRST}); git -c protocol.file.allow=always submodule -q add"
)
ordinary = pytest.mark.only("ordinary")


class Repository(Project):
    """A staged repository. `setup` runs in it before the jail starts."""

    def __init__(self, stockade, setup=":", *args, init=""):
        self.stockade, self.dir = stockade, stockade.folder("project")
        stockade.env |= IDENTITY
        self.host(f"git init -q -b main {init}; {FIRST}; {setup}")
        super().__init__(stockade, {}, "--set", JAILS_IDENTITY, *args)

    def host(self, script):
        outcome = self.stockade.program("sh", "-ec", script, cwd=self.dir)
        assert outcome.status == 0, outcome.stdout + outcome.stderr
        return outcome.stdout

    def jail(self, script):
        outcome = self.sh(script)
        assert outcome.status == 0, outcome.stdout + outcome.stderr
        return outcome.stdout

    def subjects(self, ref="HEAD"):
        return self.host(f"git log --format=%s {ref} --").split()

    def status(self):
        return self.host("git status --porcelain").splitlines()

    def refs(self):
        return self.host("git for-each-ref --format='%(refname:short)'").split()

    def apply(self, *args, status=0):
        report = self.carry("apply", *args, status=status)
        self.check()
        return report

    def check(self):
        self.host("git fsck --no-dangling --strict")
        left = [p for p in snapshot(self.dir / ".git") if p.endswith((".lock", ".keep", "drafts"))]
        assert left == []
        owners = {os.lstat(self.dir / path).st_uid for path in snapshot(self.dir)}
        assert owners == {self.stockade.user.uid}


def coding_agent(stockade):
    return "-c", stockade.file("c.txtpb", (REPOSITORY / "configs/coding-agent.txtpb").read_text())
