"""The calls that the filter leaves to init, set-id modes and openat2, in a jail with no image."""

import stat
import textwrap

from harness import WORKSPACE, python

PRELUDE = """
import ctypes, shutil, signal, stat, subprocess, threading, time
libc = ctypes.CDLL(None, use_errno=True)
X86 = os.uname().machine == "x86_64"
CWD, NO_SYMLINKS, BENEATH, IN_ROOT = -100, 4, 8, 16
def call(number, *args):
    result = libc.syscall(number, *(ctypes.c_long(a) if isinstance(a, int) else a for a in args))
    if result < 0:
        raise OSError(ctypes.get_errno(), "")
    return result
def openat2(path, flags=0, mode=0, resolve=0, folder=CWD):
    return call(437, folder, path.encode(), (ctypes.c_uint64 * 3)(flags, mode, resolve), 24)
def mode_of(path):
    return stat.S_IMODE(os.stat(path).st_mode)
def deputies():
    found = subprocess.run("grep -l '^stockade-deputy' /proc/[0-9]*/comm", shell=True,
                           capture_output=True, text=True)
    return [int(path.split("/")[2]) for path in found.stdout.split()]
def start_blocked_open(fifo):
    os.mkfifo(fifo)
    if not (child := os.fork()):
        os._exit(os.read(openat2(fifo), 2) != b"hi")
    while not deputies():
        pass
    return child
os.umask(0o022)
"""

# Tries every call that takes a mode, and leaves a file for each that works.
EVERY_WAY = """
def every_way(bit):
    mode, made = bit | 0o755, os.O_CREAT | os.O_WRONLY
    def existing(name):
        return shutil.copy("/bin/true", f"{name}-{bit}")
    def temporary():
        fd = os.open(".", os.O_TMPFILE | os.O_WRONLY, mode)
        os.link(f"/proc/self/fd/{fd}", f"temporary-{bit}", src_dir_fd=fd, follow_symlinks=True)
    results = [
        attempt(os.chmod, existing("chmod"), mode),
        attempt(os.fchmod, os.open(existing("fchmod"), os.O_RDONLY), mode),
        attempt(os.chmod, f"/proc/self/fd/{os.open(existing('proc'), os.O_PATH)}", mode),
        attempt(os.open, f"open-{bit}", made, mode),
        attempt(openat2, f"openat2-{bit}", made, mode),
        attempt(os.mknod, f"mknod-{bit}", stat.S_IFREG | mode),
        attempt(temporary),
    ]
    if X86:
        call(85, f"creat-{bit}".encode(), mode)
        call(2, f"old-open-{bit}".encode(), made, mode)
        call(133, f"old-mknod-{bit}".encode(), mode, 0)
    return results
"""


def code(*parts):
    return PRELUDE + "".join(map(textwrap.dedent, parts))


def run(stockade, *parts, args=(), **options):
    return stockade.python(code(*parts), "-w", stockade.folder("work"), *args, **options)


def set_id_files(folder):
    return [path for path in folder.rglob("*") if path.is_file() and path.stat().st_mode & 0o6000]


def every_way_on_the_host(stockade):
    """In an image's jail, where these tests run too, chmod drops the bits and succeeds."""
    return ("ok " if hasattr(stockade, "image") else "EPERM ") * 3 + "ok ok ok ok\n"


def test_no_set_id_program_is_left_on_the_host(stockade):
    script = "for bit in stat.S_ISUID, stat.S_ISGID: print(*every_way(bit))"
    assert run(stockade, EVERY_WAY, script).ok() == every_way_on_the_host(stockade) * 2
    files = list((stockade.dir / "work").iterdir())
    assert len(files) >= 14
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o755}


def test_set_id_bits_can_be_set_in_memory(stockade):
    script = """
        os.chdir("/tmp")
        for bit in stat.S_ISUID, stat.S_ISGID:
            assert set(every_way(bit)) == {"ok"}
        assert all(mode_of(name) == int(name.split("-")[-1]) | 0o755 for name in os.listdir())
        open("old", "w").close()
        os.open("old", os.O_CREAT | os.O_WRONLY, 0o4755)
        assert mode_of("old") == 0o644
        assert attempt(os.open, "old", os.O_CREAT | os.O_EXCL, 0o4755) == "EEXIST"
    """
    run(stockade, EVERY_WAY, script).ok()


def test_a_host_folder_in_memory_is_still_the_hosts(stockade):
    via = stockade.host(f"mount -t tmpfs none {stockade.folder('work')}")
    script = "open('f', 'w').close(); print(attempt(os.chmod, 'f', 0o4755))"
    assert run(stockade, script, via=via).ok() == "EPERM\n"


def test_swapping_the_target_sets_no_bit_on_the_host(stockade):
    target = stockade.file("work/target", mode=0o755)
    script = f"""
        os.chdir("/tmp")
        open("harmless", "w").close()
        os.symlink("harmless", "a")
        os.symlink("{WORKSPACE}/target", "b")
        if not (swapper := os.fork()):
            while True:
                libc.renameat2(CWD, b"a", CWD, b"b", 2)
        results = []
        while len(results) < 300 or len(set(results)) < 2:
            results.append(attempt(os.chmod, "a", 0o4755))
        print(*sorted(set(results)))
    """
    assert run(stockade, script).ok() == "EPERM ok\n"
    assert stat.S_IMODE(target.stat().st_mode) == 0o755


def test_a_setgid_folder_works(stockade):
    work = stockade.folder("work")
    work.chmod(0o2755)
    script = "mkdir d; chmod 755 d; cp -a d e; git init -q --shared r; touch d/f; chmod g+s d/f"
    outcome = stockade.sh(script, "-w", work)
    assert (outcome.status, outcome.stderr.count("\n")) == (1, 1)
    assert "d/f" in outcome.stderr
    assert all((work / name).stat().st_mode & stat.S_ISGID for name in ("d", "e", "r/.git"))
    assert not set_id_files(work)


def test_junk_in_an_unused_mode_is_ignored(stockade):
    script = "call(257 if X86 else 56, CWD, b'/etc/hosts', 0, 0o7777); assert not deputies()"
    run(stockade, script).ok()


OPENAT2_CASES = """
    os.makedirs("top/sub")
    os.symlink("/sub", "top/absolute")
    os.symlink("loop", "loop")
    top = os.open("top", os.O_PATH)
    os.umask(0o027)
    fd = openat2("sub/f", os.O_CREAT | os.O_WRONLY, 0o666, BENEATH, top)
    os.write(fd, b"text")
    print(oct(mode_of("top/sub/f")), os.get_inheritable(fd))
    print(os.get_inheritable(openat2("top", os.O_CLOEXEC)))
    print(os.read(openat2("absolute/f", 0, 0, IN_ROOT, top), 9))
    print(os.read(openat2(f"/dev/fd/{fd}"), 9), os.read(openat2(f"/proc/self/fd/{top}/sub/f"), 9))
    print(os.stat("f", dir_fd=openat2("top/sub", os.O_PATH | os.O_DIRECTORY)).st_size)
    os.dup2(fd, 0)
    print(os.read(openat2("/dev/stdin"), 9))
    os.chmod("top/sub/f", 0)
    for args in [
        ("../top", 0, 0, BENEATH, top), ("absolute", 0, 0, NO_SYMLINKS, top), ("missing",), ("",),
        ("loop",), ("top", 0, 0o644), ("top", 1 << 40), ("top", 0, 0, 1 << 40), ("x", 0, 0, 0, 99),
        ("x" * 5000,), ("top/sub/f",), ("top/sub/f/x",), ("/usr/new", os.O_CREAT, 0o644),
    ]:
        print(attempt(openat2, *args), end=" ")
    how = (ctypes.c_uint64 * 4)(0, 0, 0, 1)
    print(*(attempt(call, 437, CWD, *args) for args in
            [(b".", how, 8), (b".", how, 32), (b".", 8, 24), (8, how, 24)]))
"""


def test_openat2_answers_as_the_kernel_does(stockade):
    """A jail without a host folder lets the call through."""
    native = stockade.python(code(OPENAT2_CASES, "assert not deputies()")).ok()
    assert native.startswith("0o640 True\nFalse\nb'text'\nb'text' b'text'\n4\nb'text'\nEXDEV ELOOP")
    assert run(stockade, OPENAT2_CASES).ok() == native


def test_openat2_opens_nothing_of_the_deputys(stockade):
    script = """
        os.symlink("/proc/self", "me")
        for name in "maps", "exe", "fd", "fd/0", "mem", "status", "task/../maps", "root/etc/hosts":
            for path in f"/proc/self/{name}", f"me/{name}", f"/proc/thread-self/{name}":
                if "self/fd/0" not in path:
                    assert attempt(openat2, path) != "ok", path
        assert attempt(openat2, "/proc/1/maps") != "ok"
        assert attempt(openat2, f"/proc/{os.getpid()}/status") == "ok"
    """
    run(stockade, script).ok()


def test_openat2_does_not_get_around_a_programs_own_landlock_rules(stockade):
    script = """
        if not os.fork():
            write_file = (ctypes.c_uint64 * 1)(2)
            assert ctypes.CDLL(None).prctl(38, 1, 0, 0, 0) == 0  # no_new_privs
            call(446, call(444, write_file, 8, 0), 0)
            if not os.fork():
                print(attempt(openat2, "f", os.O_CREAT | os.O_WRONLY, 0o644), flush=True)
            else:
                os.wait()
            os._exit(0)
        os.wait()
        print(attempt(openat2, "f", os.O_CREAT | os.O_WRONLY, 0o644))
    """
    assert run(stockade, script).ok() == "ENOSYS\nok\n"


def test_a_call_that_waits_holds_up_neither_others_nor_the_timeout(stockade):
    script = """
        start_blocked_open("fifo")
        print(attempt(openat2, "."), flush=True)
        openat2("fifo")
    """
    outcome = run(stockade, script, args=("--timeout", "3s"))
    assert (outcome.status, outcome.stdout) == (124, "ok\n")


def test_a_call_outlives_its_deputy_and_no_deputy_its_call(stockade):
    script = """
        child = start_blocked_open("fifo")
        os.kill(killed := deputies()[0], signal.SIGKILL)
        while killed in deputies():
            pass
        with open("fifo", "w") as fifo:
            fifo.write("hi")
        assert os.waitpid(child, 0)[1] == 0
        while deputies():
            pass
        os.kill(start_blocked_open("other"), signal.SIGKILL)
        while deputies():
            pass
    """
    run(stockade, script).ok()


def test_a_jail_with_a_waiting_call_can_be_paused_saved_and_stopped(stockade):
    stockade("start", "box").ok()
    script = """
        child = start_blocked_open("fifo")
        print("up", flush=True)
        input()
        with open("fifo", "w") as fifo:
            fifo.write("hi")
        assert os.waitpid(child, 0)[1] == 0
        start_blocked_open("other")
        print("again", flush=True)
        os.wait()
    """
    command = stockade.spawn("exec", "box", "--", *python(code(script)))
    assert command.read_line() == "up"
    for verb in (["pause"], ["inspect"], ["resume"], ["snapshot", "one"]):
        stockade(verb[0], "box", *verb[1:]).ok()
    command.stdin.write(b"\n")
    assert command.read_line() == "again"
    stockade("pause", "box").ok()
    stockade("stop", "box").ok()
    assert command.finish().status != 0


def test_more_calls_than_deputies(stockade):
    script = """
        os.mkfifo("fifo")
        threads = [threading.Thread(target=openat2, args=["fifo"]) for _ in range(40)]
        for thread in threads:
            thread.start()
        while len(deputies()) < 32:
            pass
        writer = os.open("fifo", os.O_RDWR)
        for thread in threads:
            thread.join()
    """
    run(stockade, script).ok()


def test_a_named_jails_own_workspace_gets_no_set_id_program(stockade):
    stockade("start", "box").ok()
    script = code(EVERY_WAY, "print(*every_way(stat.S_ISUID))")
    assert stockade("exec", "box", "--", *python(script)).ok() == every_way_on_the_host(stockade)
    assert list((stockade.dir / "state").rglob("openat2-*"))
    assert not set_id_files(stockade.dir / "state")


def test_without_a_listener_the_calls_are_refused_with_a_warning(stockade):
    script = """
        os.mkdir("d")
        print(attempt(os.chmod, "d", 0o2755), attempt(os.open, "f", os.O_CREAT, 0o4755))
        print(attempt(openat2, "d"))
    """
    via = [stockade.probe, "listen"]
    result = run(stockade, script, args=["--json"], via=via).json()
    assert result["stdout"] == "EPERM EPERM\nENOSYS\n"
    assert "seccomp listener" in str(result["warnings"])
    assert "seccomp listener" not in stockade.run("--json", "true", via=via).ok()
