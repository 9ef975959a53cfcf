"""What the root and the other users of an image's jail leave in host folders, and who owns it."""

import os
import signal
import stat

import pytest
from file_tools import rule
from harness import WORKSPACE, mount, wait_until
from images import borrowing_image, busybox_image, file, folder, hard_link, symlink, tar
from named import Jail

pytestmark = pytest.mark.callers
with_range = pytest.mark.only("ranged", "root")
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files to other ids")

AS_APP = "su app -c"
# Leaves files that only their owner can read or remove.
PRIVATE = "umask 077; mkdir -p d/e; echo text >d/e/f; ln d/e/f d/hard; ln -s f d/e/link"
ARCHIVE = [
    folder("t", 0o2700, uid=1000, gid=50),
    file("t/program", "x", mode=0o6755, uid=1000, gid=50),
    file("t/secret", "x", mode=0o600, uid=70, gid=70),
    hard_link("t/same", "t/secret"),
    symlink("t/link", "secret", uid=1000),
]


def image(stockade, *layers):
    return "--image", busybox_image(stockade.dir / "layout", *layers).reference


def open_folder(stockade, name="work"):
    """One in which every user of the jail can create files."""
    path = stockade.folder(name)
    path.chmod(0o777)
    return path


def strangers(top):
    """What is below `top` with other owners than it has, or is a set-id or capable program."""

    def is_strange(path):
        status, model = path.lstat(), top.stat()
        return (
            (status.st_uid, status.st_gid) != (model.st_uid, model.st_gid)
            or (stat.S_ISREG(status.st_mode) and status.st_mode & 0o6000)
            or "security.capability" in os.listxattr(path, follow_symlinks=False)
        )

    return [str(path.relative_to(top)) for path in top.rglob("*") if is_strange(path)]


def assert_callers(stockade, top):
    assert list(top.iterdir())
    assert not strangers(top)
    edit = "find . -type f -exec sh -ec 'for f; do cat $f; echo >>$f; done' sh {} +; rm -r ./*"
    stockade.program("sh", "-ec", edit, cwd=top).ok()


@pytest.mark.slow
@pytest.mark.parametrize("place", ["mounted", "own", "staged"])
def test_roots_tools_succeed_and_leave_the_callers_files(stockade, place):
    work = stockade.folder("work")
    options = {"mounted": ["-w", work], "own": [], "staged": ["--stage", work]}[place]
    layer = [*ARCHIVE, file("a.tar", tar(ARCHIVE))]
    jail = Jail(stockade).start(*borrowing_image(stockade.dir / "layout", layer), *options)
    jail.sh(f"""
        cd {WORKSPACE}
        tar -xpf /a.tar; cp -a /t copied; rsync -a /t/ synced; mv /t moved
        install -o app -g staff -m 4755 /bin/busybox installed; install -d -o app -m 700 made
        touch f; chown app:staff f; chmod 6755 f; ln f hard; chown -hR nobody t
        if setcap cap_net_raw+ep installed 2>/dev/null; then exit 1; fi
        if ln /bin/busybox linked 2>/dev/null; then exit 1; fi
    """).ok()
    user = "root" if stockade.user.name == "ordinary" else "app"  # an ACL names only real ids
    jail.sh(f"cd {WORKSPACE}; setfacl -m u:{user}:rw f; setfacl -d -m u:{user}:rwx made").ok()
    if place == "staged":
        assert not list(work.iterdir())
        jail("apply").ok()
    top = jail.folder() / "workspace" if place == "own" else work
    assert stat.S_IMODE((top / "installed").stat().st_mode) == 0o755
    assert_callers(stockade, top)


@with_range
@pytest.mark.parametrize(
    ("own", "script", "options"),
    [
        ("root", f"{AS_APP} '{PRIVATE}'", []),
        ("root", PRIVATE, ["--user", "app"]),
        ("root", PRIVATE, ["--user", "root:staff"]),
        ("app", PRIVATE, ["--user", "root"]),
    ],
    ids=["su", "user", "group", "root"],
)
def test_other_users_files_are_the_callers_when_the_command_ends(stockade, own, script, options):
    work = open_folder(stockade)
    jail = Jail(stockade).start(*image(stockade), "-w", work, "--user", own)
    jail.sh(script, *options).ok()
    assert_callers(stockade, work)


@with_range
def test_a_set_id_program_made_in_the_jail_counts_as_its_owner(stockade):
    work = open_folder(stockade)
    jail = Jail(stockade).start(*borrowing_image(stockade.dir / "layout"), "-w", work)
    jail.sh("install -o app -m 4755 /usr/bin/touch /touch").ok()
    assert jail.sh("/touch f; stat -c %U f").ok() == "app\n"
    assert_callers(stockade, work)


@with_range
@pytest.mark.parametrize("listener", [True, False])
def test_a_one_shot_run_hands_back_in_every_mount(stockade, listener):
    if not listener and stockade.user.uid:
        pytest.skip("an ordinary user's listener needs no_new_privs, under which newuidmap fails")
    work, other = open_folder(stockade), open_folder(stockade, "other")
    old = stockade.file("work/old")
    script = f"chown app old; {AS_APP} '{PRIVATE}; cd /other; {PRIVATE}'"
    options = ("-w", work, *mount(other, "/other", "READ_WRITE"), "--json")
    via = [] if listener else [stockade.probe, "listen"]
    result = stockade.sh(script, *image(stockade), *options, via=via).json()
    assert (result["exit_code"], result["stderr"]) == (0, "")
    assert ("seccomp listener" in str(result["warnings"])) != listener
    assert old.stat().st_uid == stockade.user.uid
    assert_callers(stockade, work)
    assert_callers(stockade, other)


@with_range
@pytest.mark.parametrize("end", ["kill", "stop", "supervisor killed"])
def test_a_running_user_keeps_its_files_until_it_ends(stockade, end):
    work = open_folder(stockade)
    jail = Jail(stockade).start(*image(stockade), "-w", work)
    script = f"{PRIVATE}; echo up; exec sleep 600"
    process = jail.sh(script, "--detach", "--json", "--user", "app").json()["id"]
    jail.wait_for_log("up")
    jail.sh("touch nobodys", "--user", "nobody").ok()
    jail.sh("echo more >>d/e/f", "--user", "app").ok()
    assert sorted(strangers(work)) == ["d", "d/e", "d/e/f", "d/e/link", "d/hard"]
    if end == "stop":
        jail("stop", "--grace", "1ms").ok()
    else:
        if end == "kill":
            jail("kill", process).ok()
        else:
            os.kill(jail.inspect()["pid"], signal.SIGKILL)
        wait_until(lambda: not strangers(work))
    assert_callers(stockade, work)


@with_range
@pytest.mark.parametrize("staged", [False, True])
@pytest.mark.parametrize(("own", "other"), [("root", "app"), ("app", "root")])
def test_a_copy_of_a_running_users_files_is_the_callers(stockade, staged, own, other):
    work = open_folder(stockade)
    jail = Jail(stockade).start(*image(stockade), "--user", own, *["--stage", work] * staged)
    jail.sh("chmod 777 .").ok()
    jail.sh(f"{PRIVATE}; touch /tmp/f; echo up; exec sleep 600", "--detach", "--user", other).ok()
    jail.wait_for_log("up")
    for call in ("fork", "copy"), ("snapshot", "one"), ("restore", "one"):
        assert jail(*call).status == 0
    for copy in jail, Jail(stockade, "copy"):
        assert copy.sh("stat -c %U d/e/f /tmp/f").ok().split() == [own, other]
        if staged:
            copy("apply").ok()
        assert_callers(stockade, work if staged else copy.folder() / "workspace")


@with_range
def test_a_command_that_is_killed_at_its_timeout_hands_back_before_its_result(stockade):
    work = open_folder(stockade)
    jail = Jail(stockade).start(*image(stockade), "-w", work)
    script = f"trap '' TERM; {PRIVATE}; exec sleep 600"
    assert jail.sh(script, "--user", "app", "--timeout", "2s").status == 124
    assert_callers(stockade, work)


@with_range
def test_handing_back_passes_guards_and_depth_and_spares_the_jails_own_files(stockade):
    work, inner = open_folder(stockade), open_folder(stockade, "work/shut/inner")
    memory = ("--set", f'tmpfs {{ dst: "{WORKSPACE}/memory" }}')
    guard = (
        *rule("ALLOW", f"{WORKSPACE}/shut/inner/**", on="WRITE"),
        *rule("DENY", f"{WORKSPACE}/shut/**", on="WRITE"),
    )
    jail = Jail(stockade).start(*image(stockade), "-w", work, *memory, *guard)
    jail.sh("chmod 777 memory; grep -q shut/inner /proc/mounts").ok()
    deep = "d/" * 200
    script = f"touch shut/inner/f memory/f /home/app/f; ln -s /home/app home; mkdir -p {deep}"
    jail.sh(script, "--user", "app").ok()
    assert (inner / "f").exists()
    assert set(strangers(work)) <= {"memory"}
    assert jail.sh("stat -c %U memory/f /home/app/f").ok() == "app\napp\n"


@needs_root
@pytest.mark.only("ranged")
def test_files_of_the_callers_other_containers_keep_their_owners(stockade):
    work, first = open_folder(stockade), stockade.user.first_subordinate
    os.chown(stockade.file("work/older"), first + 1000, first + 1000)
    jail = Jail(stockade).start(*image(stockade), "-w", work)
    os.chown(stockade.file("work/unused-id"), first + 999, first + 999)
    jail.sh("touch f; mv older moved", "--user", "app").ok()
    jail("stop").ok()
    assert sorted(strangers(work)) == ["moved", "unused-id"]
    stockade.sh("chown -R 0:0 .", *image(stockade), "-w", work).ok()
    assert not strangers(work)


@needs_root
@with_range
def test_a_group_that_the_jail_has_no_id_for_is_no_obstacle(stockade):
    work = open_folder(stockade)
    shared = open_folder(stockade, "work/shared")
    os.chown(shared, -1, 4242)
    shared.chmod(0o2777)
    jail = Jail(stockade).start(*image(stockade), "-w", work)
    jail.sh(f"cd shared; {PRIVATE}", "--user", "app").ok()
    assert strangers(work) == ["shared"]


def test_the_layers_set_id_programs_are_closed_to_other_host_users(stockade):
    jail = Jail(stockade).start(*image(stockade, ARCHIVE))
    jail.sh("cp /bin/busybox /made; chmod 4755 /made; chmod 777 /").ok()
    jail("snapshot", "one").ok()
    state = stockade.dir / "state"
    found = [path for path in state.rglob("*") if path.lstat().st_mode & stat.S_ISUID]
    assert "made" in {path.name for path in found}
    for path in found:
        closed = [
            x.stat() for x in path.parents if state in x.parents and not x.stat().st_mode & 0o77
        ]
        assert stockade.user.uid in {status.st_uid for status in closed}, path
