"""Timeouts, the output cap, scratch space and rlimits."""

import json
import resource
import signal
import subprocess

import pytest
from harness import OUTPUTS, WORKSPACE, read_some, status_of, wait_until

RLIMIT_LOCKS = 10
# field: the resource, a setting, and what it means
RLIMITS = {
    "address_space": (resource.RLIMIT_AS, '"3G"', 3 << 30),
    "core_size": (resource.RLIMIT_CORE, '"4K"', 4096),
    "cpu_time": (resource.RLIMIT_CPU, '"10m500ms"', 601),
    "data_size": (resource.RLIMIT_DATA, '"1.5g"', 3 << 29),
    "file_size": (resource.RLIMIT_FSIZE, '"2 MiB"', 2 << 20),
    "file_locks": (RLIMIT_LOCKS, "77", 77),
    "locked_memory": (resource.RLIMIT_MEMLOCK, '"32K"', 32 << 10),
    "message_queue_size": (resource.RLIMIT_MSGQUEUE, '"8K"', 8192),
    "nice": (resource.RLIMIT_NICE, "3", 3),
    "open_files": (resource.RLIMIT_NOFILE, "99", 99),
    "processes": (resource.RLIMIT_NPROC, "55", 55),
    "resident_size": (resource.RLIMIT_RSS, '"1G"', 1 << 30),
    "realtime_priority": (resource.RLIMIT_RTPRIO, "2", 2),
    "realtime_time": (resource.RLIMIT_RTTIME, '"250ms"', 250_000),
    "pending_signals": (resource.RLIMIT_SIGPENDING, "66", 66),
    "stack_size": (resource.RLIMIT_STACK, '"4M"', 4 << 20),
}


def limits_of(outcome):
    """Reads /proc/self/limits, whose rows are in the order of the resources' numbers."""
    return [row[26:].split()[:2] for row in outcome.ok().splitlines()[1:]]


@pytest.mark.parametrize("field", RLIMITS)
def test_each_rlimit_is_set_or_refused(stockade, field):
    number, setting, value = RLIMITS[field]
    expected = limits_of(stockade.run("cat", "/proc/self/limits"))
    expected[number] = [str(value)] * 2
    outcome = stockade.run("--set", f"rlimits {{ {field}: {setting} }}", "cat", "/proc/self/limits")
    if 0 <= resource.getrlimit(number)[1] < value:  # as a rule, nice and realtime_priority
        outcome.fails(field)
    else:
        assert limits_of(outcome) == expected


def test_the_default_rlimits_are_the_callers(stockade):
    expected = limits_of(stockade.program("cat", "/proc/self/limits"))
    expected[resource.RLIMIT_CORE] = ["0", "0"]
    expected[resource.RLIMIT_NPROC] = ["2049", "2049"]  # the default of limits.pids, and init
    assert limits_of(stockade.run("cat", "/proc/self/limits")) == expected


def test_unlimited_lifts_a_soft_limit(stockade):
    args = ("--set", 'rlimits { file_size: "unlimited" }')
    assert stockade.sh("ulimit -f", *args, via=["prlimit", "--fsize=99999:"]).ok() == "unlimited\n"


def test_an_rlimit_above_the_callers_is_refused(stockade):
    args = ("--set", "rlimits { open_files: 501 }", "true")
    stockade.run(*args, via=["prlimit", "--nofile=500"]).fails("open_files", 500)


def test_cpu_time_ends_a_busy_loop(stockade):
    outcome = stockade.sh("while :; do :; done", "--set", 'rlimits { cpu_time: "1s" }')
    assert outcome.status - 128 in (signal.SIGKILL, signal.SIGXCPU)


def test_a_timeout_says_so_in_one_line(stockade):
    message = stockade.run("--timeout", "100ms", "sleep", "999").fails("time", status=124)
    assert message.count("\n") == 1


def run_until_ready_in_time(stockade, script):
    """Lengthens the timeout until the script has printed "up" before it, however slow the host."""
    for seconds in (0.5, 2, 8, 32):
        outcome = stockade.sh(script, "--json", "--timeout", f"{seconds}s")
        if "up" in outcome.json()["stdout"]:
            assert (outcome.status, outcome.json()["reason"]) == (124, "timeout")
            return seconds, outcome.json()
    pytest.fail("the script never started")


def test_a_timeout_sends_sigterm_to_the_whole_tree(stockade):
    child = "trap 'echo child; exit' TERM; echo up; sleep 999 & wait"
    script = f"""trap 'wait; echo parent; exit 0' TERM; setsid sh -c "{child}" & wait"""
    assert run_until_ready_in_time(stockade, script)[1]["stdout"] == "up\nchild\nparent\n"


def test_a_timeout_kills_what_ignores_sigterm_after_a_grace(stockade):
    script = "trap '' TERM; setsid sh -c 'sleep 999; :' $0 & echo up; sleep 999"
    seconds, result = run_until_ready_in_time(stockade, script)
    assert result["wall_ms"] >= (seconds + 0.99) * 1000
    assert stockade.marked() == []


def test_a_timeout_ends_a_stopped_command(stockade):
    assert stockade.sh("kill -STOP $$", "--timeout", "200ms").status == 124


def test_a_timeout_holds_while_nobody_reads_the_output(stockade):
    jail = stockade.spawn("run", "--timeout", "1s", "yes", stockade.marker)
    read_some(jail.stdout.fileno(), 1)
    wait_until(lambda: set(stockade.marked()) <= {jail.pid})
    assert jail.finish().status == 124


@pytest.mark.parametrize("timeout", ["0", "1h30m"])
def test_a_timeout_that_is_not_reached(stockade, timeout):
    stockade.run("--timeout", timeout, "sleep", "0.1").ok()


@pytest.mark.parametrize(("size", "truncated"), [(1024, False), (1025, True), (5 << 20, True)])
def test_past_the_cap_the_command_runs_on(stockade, size, truncated):
    script = f"yes | head -c {size}; echo finished >&2; exit 3"
    result = stockade.sh(script, "--json", "--max-output", "1K").json()
    assert (result["stdout"], result["stderr"]) == ("y\n" * 512, "finished\n")
    assert (result["exit_code"], result["truncated"]) == (3, truncated)


def test_the_cap_holds_for_streams_that_pass_through(stockade):
    script = "yes | head -c 999999; yes n | head -c 999999 >&2"
    via = ["sh", "-c", 'exec "$@" 3>result', "sh"]
    outcome = stockade.sh(script, "--set", 'limits { output: "4" }', "--result-fd", 3, via=via)
    assert (outcome.status, outcome.stdout, outcome.stderr) == (0, "y\ny\n", "n\nn\n")
    assert json.loads((stockade.dir / "result").read_text())["truncated"] is True


def test_only_captured_output_has_a_default_cap(stockade):
    script = "yes | head -c 5M"
    assert len(stockade.sh(script).ok()) == 5 << 20
    result = stockade.sh(script, "--json").json()
    assert (len(result["stdout"]), result["truncated"]) == (4 << 20, True)


@pytest.mark.parametrize("args", [(), ("--json",)], ids=["streamed", "captured"])
def test_memory_stays_flat(stockade, args):
    def peak_kib(size):
        script = f"head -c {size} /dev/zero; touch {size}; read _"
        jail = stockade.spawn_sh(script, "-w", "work", *args, stdout=subprocess.DEVNULL)
        wait_until((stockade.dir / "work" / size).exists)
        peak = int(status_of(jail.pid)["VmHWM"].split()[0])
        jail.finish("\n").ok()
        return peak

    assert peak_kib("200M") - peak_kib("8M") < 8 << 10


def fill(stockade, folder, *args):
    code = f"print(attempt(lambda: open('{folder}/big', 'wb').write(bytes(2 << 20))))"
    return stockade.python(code, *args).ok().strip()


@pytest.mark.parametrize(
    "folder", ["/tmp", "/var/tmp", "/dev/shm", "/home/agent", WORKSPACE, OUTPUTS]
)
def test_scratch_space_is_capped(stockade, folder):
    assert fill(stockade, folder, "--set", 'limits { scratch: "1M" }') == "ENOSPC"


def test_scratch_space_has_a_default_cap(stockade):
    code = "info = os.statvfs('/tmp'); print(info.f_blocks * info.f_frsize)"
    assert int(stockade.python(code).ok()) == 1 << 30


@pytest.mark.parametrize(("size", "expected"), [("1M", "ENOSPC"), ("3M", "ok")])
def test_a_tmpfs_has_its_own_size(stockade, size, expected):
    assert fill(stockade, "/x", "--set", f'tmpfs {{ dst: "/x" size: "{size}" }}') == expected


@pytest.mark.parametrize("setting", ['limits { scratch: "0" }', 'tmpfs { dst: "/tmp" size: "0" }'])
def test_a_size_of_zero_does_not_mean_unlimited(stockade, setting):
    """To the kernel it does."""
    outcome = stockade.sh("head -c 2M /dev/zero >/tmp/big", "--set", setting)
    assert outcome.status == 125 or "No space left" in outcome.stderr
