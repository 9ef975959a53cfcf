"""The system call filter. The probe asks for its verdict on a call without letting the call run."""

import os
import platform
import signal
import socket
import termios

import pytest
from harness import mount

X86 = platform.machine() == "x86_64"
CLONE_NEWUSER = 0x10000000
HIGH_BITS = 0xDEAD << 32  # the kernel ignores these in an int argument, so the filter must too
TIOCLINUX = 0x541C
OPEN_TREE_ATTR, FCHMODAT2, NOT_YET_A_CALL = 467, 452, 1000
AF_KEY, AF_ALG, AF_VSOCK, AF_XDP = 15, 38, 40, 44


REFUSED = {
    "user namespaces": [f"unshare {CLONE_NEWUSER}", f"clone {CLONE_NEWUSER | 17}", "setns"],
    "mounting": ["mount", "umount2", "pivot_root", "fsopen", "fsconfig", "fsmount", "fspick"],
    "moving mounts": ["open_tree", "move_mount", "mount_setattr"],
    "keyrings": ["keyctl", "add_key", "request_key"],
    "kernel surface": ["bpf", "perf_event_open", "userfaultfd", "open_by_handle_at"],
    "io_uring": ["io_uring_setup", "io_uring_enter", "io_uring_register"],
    "modules": ["init_module", "finit_module", "delete_module", "kexec_load", "kexec_file_load"],
    "terminal injection": [
        f"ioctl 0 {request | high}"
        for request in (termios.TIOCSTI, TIOCLINUX, termios.TIOCSETD)
        for high in (0, HIGH_BITS)
    ],
    "the machine's business": ["chroot", "reboot", "swapon", "swapoff", "acct", "syslog"],
    "file system control": ["quotactl", "quotactl_fd", "fanotify_init"],
    "scheduling init": [
        *(f"sched_set{what} 1" for what in ("affinity", "scheduler", "param", "attr")),
        "ioprio_set 1 1",
        "ioprio_set 3 0",  # IOPRIO_WHO_USER
        f"setpriority {os.PRIO_USER} 0 19",
    ],
    "starving init": ["setpriority 0 1 19", "prlimit64 1 7 8", f"prlimit64 {HIGH_BITS | 1} 7 8"],
}


def verdicts(stockade, calls, *args):
    script = "\n".join(f"/probe verdict {call}" for call in calls)
    output = stockade.sh(script, *mount(stockade.probe, "/probe"), *args).ok()
    return dict(zip(calls, output.split(), strict=True))


@pytest.mark.parametrize("kind", REFUSED)
def test_refused_calls(stockade, kind):
    assert verdicts(stockade, REFUSED[kind]) == dict.fromkeys(REFUSED[kind], "EPERM")


def test_calls_that_the_filter_cannot_inspect_seem_absent(stockade):
    calls = ["clone3", f"{NOT_YET_A_CALL}"]
    assert verdicts(stockade, calls) == dict.fromkeys(calls, "ENOSYS")


def test_newer_forms_of_refused_calls(stockade):
    calls = [f"{OPEN_TREE_ATTR}", f"{FCHMODAT2} 0 0 {0o4755}", f"{FCHMODAT2} 0 0 {0o2755}"]
    assert set(verdicts(stockade, calls).values()) <= {"EPERM", "ENOSYS"}


@pytest.mark.parametrize("network", ["none", "host"])
def test_exotic_socket_families(stockade, network):
    families = (socket.AF_PACKET, socket.AF_CAN, socket.AF_TIPC, AF_KEY, AF_ALG, AF_VSOCK, AF_XDP)
    calls = [f"socket {family | high} 1" for family in families for high in (0, HIGH_BITS)]
    calls.append(f"socketpair {socket.AF_TIPC} 1")
    assert verdicts(stockade, calls, "--net", network) == dict.fromkeys(calls, "EAFNOSUPPORT")


def test_exotic_socket_protocols(stockade):
    calls = [f"socket {socket.AF_INET} 1 {socket.IPPROTO_SCTP}", f"socket {socket.AF_NETLINK} 2 12"]
    assert verdicts(stockade, calls) == dict.fromkeys(calls, "EPROTONOSUPPORT")


def test_the_harmless_forms_are_allowed(stockade):
    families = (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK)
    calls = [f"socket {int(family)} 2" for family in families]
    calls += ["clone 17", f"ioctl 0 {termios.TIOCGWINSZ}", f"fchmod 0 {0o1777}", "prlimit64 0 7"]
    calls += [f"openat 0 0 {os.O_CREAT} {0o755}", "setpriority 0 0 5", "ptrace", "seccomp"]
    assert verdicts(stockade, calls) == dict.fromkeys(calls, "allowed")


if X86:

    def test_the_x32_abi_is_closed(stockade):
        x32, getpid, unshare = 0x40000000, 39, 272
        calls = [f"{x32 | getpid}", f"{x32 | unshare} {CLONE_NEWUSER}"]
        assert verdicts(stockade, calls) == dict.fromkeys(calls, "ENOSYS")

    def test_the_i386_abi_is_closed(stockade):
        host_has_it = stockade.program(stockade.probe, "i386").status == 0
        outcome = stockade.run(*mount(stockade.probe, "/probe"), "/probe", "i386")
        assert outcome.status == 128 + (signal.SIGSYS if host_has_it else signal.SIGSEGV)


def test_a_real_user_namespace_cannot_be_made(stockade):
    outcome = stockade.run("unshare", "--user", "true")
    assert outcome.status == 1
    assert "not permitted" in outcome.stderr


def test_debuggers_work(stockade):
    assert "execve(" in stockade.sh("strace -f -o trace sh -c /bin/true; cat trace").ok()
