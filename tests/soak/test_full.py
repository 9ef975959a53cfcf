"""A full disk or tmpfs gives a clear error, and loses nothing."""

import shlex
from pathlib import Path

import pytest
from harness import Outcome, wait_until
from named import Jail

FULL = "No space left on device"
PING = '{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n'


class Disk:
    """A small file system, and a shell in the namespace that has it."""

    def __init__(self, stockade):
        self.stockade = stockade
        self.path = stockade.folder("disk")
        setup = f"mount -t tmpfs -o size=2m,mode=755 disk {shlex.quote(str(self.path))}"
        self.shell = stockade.spawn_program("sh", via=stockade.host(setup))
        self.program("true").ok()
        self.view = Path(f"/proc/{self.shell.pid}/root{self.path}")

    def program(self, *argv, input=""):
        files = [self.stockade.file(name, input) for name in ("stdin", "stdout", "stderr")]
        line = f"{shlex.join(map(str, argv))} <stdin >stdout 2>stderr; echo $?\n"
        self.shell.stdin.write(line.encode())
        return Outcome(int(self.shell.read_line()), *(file.read_text() for file in files[1:]))

    def __call__(self, *args, **options):
        return self.program(self.stockade.binary, *args, **options)

    def fill(self):
        assert FULL in self.program("cp", "/dev/zero", self.path / "ballast").stderr

    def free(self):
        self.program("rm", self.path / "ballast").ok()


@pytest.fixture
def disk(stockade):
    return Disk(stockade)


@pytest.fixture
def state_disk(stockade):
    stockade.env["STOCKADE_HOME"] = str(stockade.dir / "disk/state")
    return Disk(stockade)


def test_a_full_state_folder_keeps_its_jails(state_disk):
    disk = state_disk
    disk(
        "exec", "box", "--create", "--set", "hostname: 'old'", "--", "cp", "/etc/hostname", "f"
    ).ok()
    disk.fill()
    disk("start", "other").fails("cannot write", FULL)
    disk("start", "box", "--replace", "--set", "hostname: 'new'").fails("cannot write", FULL)
    assert disk("exec", "box", "--", "cat", "f", "/etc/hostname").ok() == "old\nold\n"
    assert [path.name for path in disk.view.glob("state/jails/*")] == ["box"]
    disk("rm", "box").ok()


def test_a_full_workspace_keeps_its_files(disk):
    disk("start", "box", "-w", disk.path / "project").ok()
    disk("file", "write", "box", "f", input="old").ok()
    disk.fill()
    big = "x" * 20000
    for call in (("write",), ("write", "--append"), ("edit", "--old", "old", "--new", big)):
        disk("file", *call, "box", "f", input=big).fails(FULL, status=1)
    disk("file", "write", "box", "new", input=big).fails(FULL, status=1)
    assert {path.name: path.read_text() for path in disk.view.glob("project/*")} == {"f": "old"}


def test_an_apply_to_a_full_disk_can_be_repeated(disk):
    disk.program("sh", "-c", "mkdir disk/project; echo old >disk/project/f").ok()
    script = "seq 9999 >f; cp f g"
    disk("exec", "box", "--create", "--stage", disk.path / "project", "--", "sh", "-c", script).ok()
    disk.fill()
    outcome = disk("apply", "box")
    assert outcome.status == 1
    assert FULL in outcome.stdout + outcome.stderr
    assert {path.name: path.read_text() for path in disk.view.glob("project/*")} == {"f": "old\n"}
    disk.free()
    assert disk("apply", "box").status == 0
    assert [len(path.read_text().split()) for path in disk.view.glob("project/*")] == [9999] * 2


def test_a_log_on_a_full_disk_says_so_and_catches_up(state_disk):
    disk = state_disk
    disk("start", "box").ok()
    disk.fill()
    disk("exec", "box", "--detach", "--", "seq", "30000").ok()
    wait_until(lambda: disk("logs", "box").status)
    disk("logs", "box").fails("log", FULL)
    assert FULL in str(disk("inspect", "box", "--json").json()["warnings"])
    disk.free()
    wait_until(lambda: disk("logs", "box").stdout.endswith("30000\n"))
    assert disk("logs", "box").ok().split() == [str(n + 1) for n in range(30000)]


def test_a_full_tmpfs_keeps_its_files_and_its_jail(stockade):
    jail = Jail(stockade).start("--set", "limits { scratch: '1M' }")
    outcome = jail.sh("echo old >/tmp/f; cat /dev/zero >/tmp/ballast")
    assert FULL in outcome.stderr
    stockade("file", "write", "box", "/tmp/f", input="x" * 20000).fails(FULL, status=1)
    assert jail.sh("cat /tmp/f; rm /tmp/ballast; echo new >/tmp/g").ok() == "old\n"


def test_every_verb_reports_a_full_stdout(stockade):
    project = stockade.folder("project")
    jail = Jail(stockade).start("--stage", project, "--", "echo", "logged")
    jail.wait_for_log("logged")
    jail.sh("echo text >f").ok()
    calls = ["run echo x", "run --json true", "exec box echo x", "exec box --json true", "list"]
    calls += ["logs box", "inspect box", "diff box", "check", "mcp box", "start box --json"]
    calls += ["file read box f", "file ls box", "file grep box text", "apply box", "--help"]
    with open("/dev/full", "wb") as full:
        for call in calls:
            stockade(*call.split(), stdout=full, input=PING).fails(FULL)
        for call in ("run --result-fd {} true", "file stat box f --json --result-fd {}"):
            outcome = stockade(*call.format(full.fileno()).split(), pass_fds=[full.fileno()])
            assert (outcome.status, FULL in outcome.stderr) == (125, True)


def test_a_log_on_a_full_disk_marks_what_it_could_not_hold(state_disk):
    disk = state_disk
    disk("start", "box").ok()
    disk.fill()
    disk("exec", "box", "--detach", "--", "head", "-c", "2200K", "/dev/zero").ok()
    wait_until(lambda: not disk("inspect", "box", "--json").json()["processes"][0]["running"])
    disk.free()
    wait_until(lambda: "stockade: output was dropped here" in disk("logs", "box").stdout[:100])
