"""`stockade nsjail`: what the jail's root holds."""

import pytest
from harness import quote
from nsjail import SYSTEM, Nsjail


@pytest.fixture
def nsjail(stockade):
    return Nsjail(stockade)


def with_config(nsjail, text, script, **options):
    return nsjail.sh(script, system=[*nsjail.config(text), *SYSTEM], **options)


def test_the_root_has_only_what_is_listed(nsjail):
    listed = {flag.split("/")[1] for flag in SYSTEM}
    assert set(nsjail.sh("ls -A /").ok().split()) == {"dev", "proc", *listed}
    assert "Read-only" in nsjail.sh("mkdir /new").stderr


def test_bind_mounts(nsjail, stockade):
    stockade.file("{data}/in", "text")
    flags = "-R", "{data}:/ro", "-B", "{data}:/rw", "-R", "{data}/in:/deep/file"
    outcome = nsjail.sh("cat /deep/file > /rw/out; touch /ro/new", *flags)
    assert "Read-only" in outcome.stderr
    assert (stockade.dir / "{data}/out").read_text() == "text"


def test_a_later_mount_hides_earlier_ones_below_it(nsjail, stockade):
    stockade.file("data/secret")
    assert nsjail.sh("ls -A /a", "-R", "data:/a/b", "-T", "/a").ok() == ""
    assert nsjail.sh("ls -A /a/b", "-T", "/a", "-R", "data:/a/b").ok() == "secret\n"


def test_tmpfs(nsjail):
    script = "touch /t/new; stat -c %a /t; echo $(($(stat -fc '%b * %S' /t) >> 20))"
    assert nsjail.sh(script, "-T", "/t").ok() == "1777\n4\n"
    assert nsjail.sh(script, "-m", "none:/t:tmpfs:size=16m,mode=700").ok() == "700\n16\n"
    assert nsjail.sh(script, "-m", "none:/t:tmpfs").ok() == "1777\n1024\n"


def test_a_read_only_tmpfs_takes_mounts_and_nothing_else(nsjail):
    text = "mount { dst: '/t' fstype: 'tmpfs' } mount { dst: '/t/in' fstype: 'tmpfs' rw: true }"
    outcome = with_config(nsjail, text, "touch /t/in/new; echo made; touch /t/new")
    assert outcome.stdout == "made\n"
    assert "Read-only" in outcome.stderr


@pytest.mark.parametrize("kind", ["src: 'data' is_bind: true", "fstype: 'tmpfs'"])
@pytest.mark.parametrize("way", ["noexec: true", "options: 'nosuid,noexec'"])
def test_noexec(nsjail, stockade, kind, way):
    stockade.folder("data")
    text = f"mount {{ dst: '/t' rw: true {kind} {way} }}"
    outcome = with_config(nsjail, text, "cp /bin/true /t; echo copied; /t/true")
    assert (outcome.status, outcome.stdout) == (126, "copied\n")


def test_files_with_given_text(nsjail):
    text = "mount { dst: '/a/ro' src_content: 'one' } mount { dst: '/rw' src_content: '2' rw: t }"
    outcome = with_config(nsjail, text, "cat /a/ro >> /rw; cat /rw; echo > /a/ro")
    assert outcome.stdout == "2one"
    assert "Read-only" in outcome.stderr


def test_symlinks_and_mounts_through_them(nsjail, stockade):
    stockade.file("data/file", "text")
    flags = "-T", "/z", "-s", "z:/a", "-R", "data:/a/in"
    assert nsjail.sh("readlink /a; cat /z/in/file", *flags).ok() == "z\ntext"


def test_prefixes_and_mounts_that_may_be_missing(nsjail, stockade):
    stockade.file("data/file", "text")
    text = """
        mount { prefix_src_env: "FROM" src: "/data" prefix_dst_env: "TO" dst: "/in" is_bind: true }
        mount { src: "missing" dst: "/to" is_bind: true mandatory: false }
        mount { prefix_src_env: "UNSET" src: "/usr" dst: "/to" is_bind: true mandatory: false }
    """
    env = {"FROM": str(stockade.dir), "TO": "/to"}
    assert with_config(nsjail, text, "cat /to/in/file", env=env).ok() == "text"
    with_config(nsjail, text, "true").fails("FROM is not set", status=255)


def test_proc(nsjail):
    rename = "echo new > /proc/self/comm"
    assert "Read-only" in nsjail.sh(rename).stderr
    assert nsjail.sh(rename, "--proc_rw").ok() == ""
    assert nsjail.sh(rename, "--disable_proc", "-m", "none:/proc:proc").ok() == ""
    assert nsjail.sh("test ! -e /proc", "--disable_proc").ok() == ""
    assert with_config(nsjail, "mount_proc: true", "test -e /proc/self").ok() == ""


def test_proc_and_dev_are_always_the_jails_own(nsjail):
    script = "ls /dev; cat /proc/1/cmdline"
    outcome = nsjail.sh(script, "-q", "-B", "/dev", "-R", "/proc")
    assert outcome.stdout == nsjail.sh(script).ok()
    assert "its own /dev" in outcome.stderr
    assert "its own /proc" in outcome.stderr


def test_the_standard_devices_go_anywhere(nsjail):
    flags = "-m", "none:/dev:tmpfs:rw", "-B", "/dev/null", "-R", "/dev/zero:/z", "-B/dev/null:/n"
    assert nsjail.sh("echo > /dev/null; echo > /n; head -c 2 /z", *flags).ok() == "\0\0"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-R missing:/a", "missing: No such file"),
        ("-R /dev/ptmx:/a", "devices cannot be mounted"),
        ("-R /usr:/dev", "/dev is the jail's own"),
        ("-T /proc/sys", "/proc/sys is the jail's own"),
        ("-R /usr:/a:sync", "option sync is not supported"),
        ("-m none:/a:overlay", "fstype overlay is not supported"),
        ("-m none:/a:proc", "/proc only"),
        ("-m none:/a", "needs is_bind"),
        ("-m none:/a:tmpfs:size=lots", "size"),
        ("-m none:/a:tmpfs:mode=9", "mode"),
        ("--proc_path /a", "--proc_path"),
        ("-T /", "--tmpfsmount"),
        ("--rw", "--rw is not supported"),
        ("-c missing", "--chroot"),
        ("-c /bin/sh", "Not a directory"),
        ("-s b:/a -s a:/b -T /a/c", "too many symlinks"),
        ("-s x:/usr/bin", "something else is there"),
    ],
)
@pytest.mark.only("ordinary")
def test_bad_mounts(nsjail, flags, message):
    nsjail.sh("true", *flags.split()).fails(message, status=255)


def test_a_chroot_folder(nsjail, stockade):
    stockade.file("root/data/file", "text")
    stockade.file("root/.top", "top")
    stockade.link("root/link", "data")
    before = sorted(stockade.dir.glob("root/**/*"))
    outcome = nsjail.sh("cat /link/file /.top; touch /data/new", "-c", "root", "-T", "/data/t")
    assert outcome.stdout == "texttop"
    assert "Read-only" in outcome.stderr
    assert sorted(stockade.dir.glob("root/**/*")) == before


def test_a_writable_chroot_folder(nsjail, stockade):
    data = stockade.folder("root/data")
    outcome = nsjail.sh("touch /data/new; touch /new", "-q", "-c", "root", "--rw")
    assert (data / "new").exists()
    assert "/ itself stays read-only" in outcome.stderr
    assert "'/new': Read-only" in outcome.stderr


def test_the_hosts_root_without_the_named_jails(nsjail, stockade):
    seen = stockade.file("seen", "text")
    hidden = stockade.file("state/jails/other/config", "secret")
    for flags in ("-c", "/"), ("-R", "/"):
        outcome = nsjail.sh(f"cat {seen} {hidden}", system=flags)
        assert (outcome.status, outcome.stdout) == (1, "text")


@pytest.mark.only("root")
def test_what_only_root_may_read_in_a_chroot_stays_closed(nsjail, stockade):
    stockade.file("root/closed/file", "text").parent.chmod(0o700)
    assert "Permission denied" in nsjail.sh("cat /closed/file", "-c", "root").stderr
    (stockade.dir / "root").chmod(0o700)  # naming such a folder hands it over
    assert nsjail.sh("cat /closed/file", "-c", "root").ok() == "text"


@pytest.mark.parametrize("use", ["-Rwork/link:/in", "--chroot=work/link"])
def test_a_symlink_that_a_jail_could_have_made_is_refused(nsjail, stockade, use):
    stockade.link("work/link", stockade.file("private/file").parent)
    nsjail.sh("true", "-B", "work:/w", use).fails("refusing to follow", status=255)


def test_too_many_mounts(nsjail):
    text = "".join(f"mount {{ dst: {quote(f'/{n}')} fstype: 'tmpfs' }}\n" for n in range(4097))
    with_config(nsjail, text, "true").fails("too many mounts", status=255)
