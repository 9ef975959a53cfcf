"""What gets in from the caller: descriptors, variables, and whatever PID 1 might keep."""

import errno
import os

import pytest
from harness import descendants


def test_only_stdio_is_inherited(stockade):
    stockade.file("secret")
    via = ["bash", "-c", 'exec "$@" 3<secret 4<. 200<secret 9>result', "bash"]
    code = "print(*(fd for fd in range(1024) if attempt(os.fstat, fd) == 'ok'))"
    assert stockade.python(code, "--result-fd", 9, via=via).ok() == "0 1 2\n"


@pytest.mark.parametrize("stream", ["stdin", "stdout", "stderr"])
@pytest.mark.parametrize("flags", [os.O_RDONLY, os.O_PATH], ids=["open", "path"])
def test_a_directory_as_stdio_is_refused(stockade, stream, flags):
    folder = os.open(stockade.dir, flags)
    outcome = stockade.run("-w", "work", "touch", "ran", **{stream: folder})
    os.close(folder)
    assert outcome.status == 125
    assert stream == "stderr" or "directory" in outcome.stderr
    assert not (stockade.dir / "work/ran").exists()


def test_a_file_given_as_stdin_cannot_be_changed(stockade):
    path = stockade.file("input", "original", mode=0o666)
    code = """
        attempt(lambda: open("/proc/self/fd/0", "a").write("changed"))
        attempt(os.truncate, "/proc/self/fd/0", 1)
        attempt(os.fchmod, 0, 0o600)
    """
    with path.open() as stdin:
        stockade.python(code, stdin=stdin).ok()
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("original", 0o666)


def test_a_log_given_as_stdout_cannot_be_read_or_erased(stockade):
    path = stockade.file("log", "earlier\n", mode=0o666)
    code = """
        attempt(os.ftruncate, 1, 0)
        attempt(os.truncate, "/proc/self/fd/1", 0)
        print(os.path.isfile("/proc/self/fd/1"))
    """
    with path.open("a") as stdout:
        stockade.python(code, stdout=stdout).ok()
    assert path.read_text() == "earlier\nFalse\n"


def test_no_variable_gets_in_unless_named(stockade):
    secrets = dict.fromkeys(("TOKEN", "LANG", "USER", "TZ", "TMPDIR", "http_proxy"), "/secret")
    secrets["PATH"] = "/secret:/usr/bin"
    inside = stockade.run("env", env=secrets).ok()
    assert "secret" not in inside
    assert str(stockade.dir) not in inside
    assert {"HOME=/home/agent", "LANG=C.UTF-8"} <= set(inside.splitlines())


def test_pid_1_reveals_nothing(stockade):
    code = """
        for name in ("cmdline", "environ", "comm"):
            attempt(lambda: print(open("/proc/1/" + name, "rb").read()))
    """
    args = ("--var", "key=secret-argument")
    assert "secret" not in stockade.python(code, *args, env={"TOKEN": "secret-value"}).ok()


def test_pid_1_gives_no_way_to_its_memory_or_binary(stockade):
    code = """
        print(attempt(open, "/proc/1/mem"), attempt(open, "/proc/1/maps"))
        print(attempt(open, "/proc/1/exe"), attempt(os.readlink, "/proc/1/exe"))
        print(attempt(os.readlink, "/proc/1/fd/0"), attempt(os.listdir, "/proc/1/map_files"))
    """
    results = stockade.python(code).ok().split()
    assert len(results) == 6
    assert set(results) <= {"EACCES", "ENOENT"}


@pytest.mark.parametrize("landlock", [True, False], ids=["landlock", "no-landlock"])
def test_pid_1_cannot_be_traced(stockade, landlock):
    code = """
        import ctypes
        seize = 0x4206
        print(ctypes.CDLL(None).ptrace(seize, 1, None, None), attempt(open, "/proc/1/exe") == "ok")
    """
    via = () if landlock else stockade.denying("landlock_create_ruleset", errno.ENOSYS)
    assert stockade.python(code, via=via).stdout == "-1 False\n"


@pytest.mark.parametrize("form", ["command", "script"])
def test_the_launchers_binary_cannot_be_the_command(stockade, form):
    """Else the jail would hold that binary as its own /proc/self/exe."""
    stockade.file("work/script", "#!/proc/self/exe --version\n", mode=0o755)
    command = ["./script"] if form == "script" else ["/proc/self/exe", "--version"]
    outcome = stockade.run("-w", "work", "--", *command)
    assert outcome.stdout == ""
    assert outcome.status in (126, 127)


def test_the_jail_cannot_signal_the_callers_process_group(stockade):
    jail = stockade.spawn_sh("echo up; read _")
    jail.read_line()
    command = descendants(jail.pid)[-1]
    assert os.getsid(command) != os.getsid(jail.pid)
    assert os.getpgid(command) != os.getpgid(jail.pid)
    jail.finish("\n").ok()


def test_pid_1_cannot_be_killed_or_stopped_from_inside(stockade):
    code = """
        import signal
        for number in (signal.SIGKILL, signal.SIGSTOP):
            assert os.getppid() == 1
            os.kill(1, number)
        sys.exit(7)
    """
    assert stockade.python(code).status == 7
