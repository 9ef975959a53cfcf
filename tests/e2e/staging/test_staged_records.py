"""A layer's records: damaged ones, those of the last release, and when they are made."""

import os
import signal

import pytest
from harness import wait_until
from release import release  # noqa: F401
from staged import Project, killed_at, snapshot

ordinary = pytest.mark.only("ordinary")
FILES = dict.fromkeys(["both", "jails", "deleted", "d/both", "d/old", "gone/old"], "old\n")
WORK = "echo jail | tee both jails d/both new; rm -r deleted gone"
HOSTS = ["both", "d/both", "deleted", "gone/new"]


def layer_of(project):
    [layer] = project.folder().glob("layers/*")
    return layer


def edit_on_host(project):
    for name in HOSTS:
        project.write(name, "host\n")


def conflicts(project):
    return {c["path"] for c in project("diff", "--json").json()["changes"] if c["conflict"]}


def damaged_forms(data, flips):
    """Cuts and flipped bits all over the bytes."""
    places = sorted({*range(0, len(data), 7), *range(4), *range(len(data) - 6, len(data))})
    yield from (data[:at] for at in places)
    for at in places if flips else ():
        yield data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :]


@ordinary
def test_damage_anywhere_is_noticed_and_makes_conflicts(stockade):
    project = Project(stockade, FILES)
    project.sh(WORK).ok()
    project("stop").ok()
    edit_on_host(project)
    bases = layer_of(project) / "bases"
    for form in damaged_forms(bases.read_bytes(), flips=True):
        bases.write_bytes(form)
        report = project("diff", "--json", "--stat").json()
        assert "damaged" in report["warnings"][0], form
        assert {*HOSTS, "jails"} <= {c["path"] for c in report["changes"] if c["conflict"]}, form
    assert project.carry("apply", status=1)["applied"] == ["new"]
    assert {(project.dir / name).read_text() for name in HOSTS} == {"host\n"}


@pytest.mark.parametrize("damage", [os.unlink, lambda path: path.write_bytes(b"")])
def test_a_jail_goes_on_after_its_record_is_lost(stockade, damage):
    project = Project(stockade, FILES)
    project.sh(WORK).ok()
    project("stop").ok()
    edit_on_host(project)
    damage(layer_of(project) / "bases")
    project.sh("echo more >>both").ok()
    assert "damaged" in project("diff").stderr
    assert "gone/new" in project.carry("apply", "--force")["kept"]
    assert (project.dir / "both").read_text() == "jail\nmore\n"
    project("stop").ok()
    project.sh("echo again >both").ok()
    assert project.carry("apply")["warnings"] == []


@ordinary
@pytest.mark.parametrize("name", ["bases", "noted"])
def test_no_files_time_or_older_copy_passes_for_a_note(stockade, name):
    project = Project(stockade, {"f": "old\n"})
    record = layer_of(project) / name
    older = record.read_bytes()
    project.sh("echo jail >f").ok()
    project.write("f", "host\n")
    project.sh("true").ok()
    record.write_bytes(older)
    assert conflicts(project) == {"f"}


class Released(Project):
    """A project whose jail the last release has started. `old` runs that release on it."""

    def __init__(self, stockade, release, files):  # noqa: F811
        self.release, stockade.binary, ours = release, release, stockade.binary
        super().__init__(stockade, files)
        stockade.binary = ours

    def old(self, verb, *args):
        return self.stockade.program(self.release, verb, self.name, *args).ok()


@pytest.mark.parametrize("running", [True, False])
def test_a_layer_of_the_last_release_applies(stockade, release, running):  # noqa: F811
    project = Released(stockade, release, FILES)
    project.old("exec", "sh", "-ec", "mkdir n; echo 1 | tee n/applied n/kept")
    project.old("apply")
    project.old("exec", "sh", "-ec", f"{WORK}; rm n/applied")
    if not running:
        project.old("stop")
    edit_on_host(project)
    project.sh("echo later >d/old").ok()
    report = project.carry("apply", status=1)
    assert report["applied"] == ["d/old", "gone/old", "jails", "n/applied", "new"]
    assert (sorted(report["conflicts"]), report["warnings"]) == (HOSTS, [])
    assert (project.dir / "n/kept").exists()


@ordinary
def test_commits_in_a_layer_of_the_last_release_arrive(stockade, release):  # noqa: F811
    commit = "git -c user.name=A -c user.email=a@example.com commit -qam"
    stockade.file("project/a", "old\n")
    host = {"cwd": stockade.dir / "project"}
    stockade.program("sh", "-ec", f"git init -q; git add a; {commit} first", **host).ok()
    project = Released(stockade, release, {})
    project.old("exec", "sh", "-ec", f"echo new >a; {commit} amended --amend; git gc -q")
    project.old("stop")
    stockade.program("sh", "-ec", "touch a.x; git branch mine; git status; rm a.x", **host).ok()
    project.carry("apply")
    look = "git fsck; git status -s; git log --format=%s; git log --format=%s mine"
    assert stockade.program("sh", "-ec", look, **host).ok() == "amended\nfirst\n"


@ordinary
@pytest.mark.parametrize("keeps_time", [False, True])
def test_a_cut_record_of_the_last_release_makes_conflicts(stockade, release, keeps_time):  # noqa: F811
    project = Released(stockade, release, FILES)
    project.old("exec", "sh", "-ec", WORK)
    edit_on_host(project)
    project.old("exec", "sleep", "0.05")
    project.old("stop")
    bases = layer_of(project) / "bases"
    data, noted_at = bases.read_bytes(), bases.stat().st_mtime_ns
    for length in [at for at, byte in enumerate(data) if byte == 0x22]:  # where an entry may start
        bases.write_bytes(data[:length])
        if keeps_time:
            os.utime(bases, ns=(noted_at, noted_at))
        assert set(HOSTS) <= conflicts(project), length


MANY = {f"many/{number}": "old\n" for number in range(400)}


def is_noted(project, name):
    return name.encode() in (layer_of(project) / "bases").read_bytes()


def test_no_call_reads_a_large_layer(stockade):
    project, trace = Project(stockade, MANY), stockade.file("trace")
    project.sh("touch many/*").ok()
    strace = {"via": ["strace", "-f", f"-o{trace}"], "env": {"LSAN_OPTIONS": "detect_leaks=0"}}
    project.sh("true", **strace).ok()
    assert "layers" not in trace.read_text()
    wait_until(lambda: is_noted(project, "many/399"))


@ordinary
@pytest.mark.parametrize("background", [False, True])
def test_a_large_layer_tells_seen_edits_from_conflicts(stockade, background):
    project = Project(stockade, MANY | {"both": "old\n", "seen": "old\n", "deleted": "old\n"})
    if background:
        project("exec", "--detach", "sleep", "1000").ok()
    project.sh("touch many/*; sed -i s/old/jail/ both deleted").ok()
    project.write("both", "host\n")
    wait_until(lambda: is_noted(project, "deleted") and is_noted(project, "many/399"))
    (project.dir / "deleted").unlink()
    project.write("seen", "host\n")
    noted = layer_of(project) / "noted"
    for _ in range(2):  # by then a note has begun after the edit
        before = noted.read_bytes()
        wait_until(
            lambda old=before: (background or project.sh("true")) and noted.read_bytes() != old
        )
    project.sh("sed -i 's/$/!/' both seen").ok()
    assert conflicts(project) == {"both", "deleted"}


@ordinary
@pytest.mark.parametrize("many", [{}, MANY], ids=["small", "large"])
def test_what_a_background_process_wrote_between_calls_is_in_conflict(stockade, many):
    project = Project(stockade, many | {"f": "old\n"})
    project.sh("find . -name '[0-9]*' -exec touch {} +").ok()
    script = "trap 'echo jail >f; echo written' USR1; echo up; while :; do sleep 0.05; done"
    project("exec", "--detach", "sh", "-c", script).ok()
    project.wait_for_log("up")
    os.kill(project.find("sh\0")[0], signal.SIGUSR1)
    project.wait_for_log("written")
    project.write("f", "host\n")
    project.sh("sed -i s/jail/again/ f").ok()
    assert conflicts(project) == {"f"}


@ordinary
@pytest.mark.parametrize("restart", [False, True])
def test_what_a_killed_apply_did_is_not_the_hosts_change(stockade, restart):
    project = Project(stockade, dict.fromkeys(["edited", "deleted", "hosts", "d/f"], "old\n"))
    project.sh("mkdir n; echo 1 | tee edited hosts n/new; rm deleted; chmod 700 d").ok()
    assert project("apply", **killed_at("syncfs", 1)).status == -signal.SIGKILL
    project.write("hosts", "host\n")
    if restart:
        project("stop").ok()
    project.sh("echo 2 | tee edited hosts n/new deleted; chmod 750 d").ok()
    report = project.carry("apply", status=1)
    assert (report["applied"], report["conflicts"]) == (
        ["d", "deleted", "edited", "n/new"],
        ["hosts"],
    )


@ordinary
def test_a_killed_applys_draft_goes_with_the_next(stockade):
    project = Project(stockade, {"d/f": "old\n"})
    project.sh("echo jail >d/f").ok()
    assert project("apply", **killed_at("sendfile", 1)).status == -signal.SIGKILL
    assert "d/.stockade-draft" in snapshot(project.dir)
    project.carry("discard")
    project.carry("apply")
    assert list(snapshot(project.dir)) == ["d", "d/f"]


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("script", ["echo jail | tee a b c", "rm a b c"])
def test_replacing_one_hard_link_is_no_change_to_the_others(stockade, script, together):
    first = stockade.file("project/a", "old\n")
    for name in "bc":
        os.link(first, first.with_name(name))
    project = Project(stockade, {})
    project.sh(script).ok()
    for paths in ["abc"] if together else "abc":
        assert project.carry("apply", *paths)["applied"] == list(paths)
