"""Sizes: the processor time of each size that a user controls, at 1, 10 and 100 times."""

import json
import os
import resource
import statistics
import subprocess
from contextlib import suppress
from pathlib import Path

ROUNDS = 5
FACTORS = (1, 10, 100)
TRUE = ("--", "/bin/true")
CASES = []


def case(label, usual):
    """Registers a function that sets up `count` items and returns the call to measure."""

    def register(function):
        CASES.append((label, usual, function))
        return function

    return register


def repeat(form, count):
    """`count` times the words of `form`, with a number in place of each #."""
    return [word.replace("#", str(i)) for i in range(count) for word in form]


def tree_seconds(pid):
    """The processor time of a running process and of all below it, living or reaped."""
    total = 0
    with suppress(FileNotFoundError, ProcessLookupError):
        total += int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9
        reaped = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]
        total += sum(map(int, reaped)) / os.sysconf("SC_CLK_TCK")
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        total += sum(map(tree_seconds, children))
    return total


class Setup:
    """A folder and a state folder for one case at one size."""

    def __init__(self, bench, name):
        self.stockade = bench.stockade
        self.dir = bench.dir / name
        self.dir.mkdir()
        self.env = bench.env | {"STOCKADE_HOME": str(self.dir / "state")}
        self.supervisor = None

    def __call__(self, *args, data=b""):
        argv = [self.stockade, *args]
        return subprocess.check_output(argv, input=data, cwd=self.dir, env=self.env)

    def config(self, item, count, form="%s"):
        (self.dir / "config").write_text(form % " ".join(repeat([item], count)))
        return "-c", "config"

    def files(self, form, count):
        for name in repeat([form], count):
            (self.dir / name).parent.mkdir(parents=True, exist_ok=True)
            (self.dir / name).touch()

    def export(self, count):
        self.env |= dict.fromkeys(repeat(["V#"], count), "x")

    def start(self, *args):
        self.supervisor = json.loads(self("start", "box", "--json", *args))["pid"]

    def seconds(self):
        """The processor time so far of the calls and of the jail that start() made."""
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        jail = tree_seconds(self.supervisor) if self.supervisor else 0
        return usage.ru_utime + usage.ru_stime + jail

    def measure(self, call):
        before = self.seconds()
        call()
        return self.seconds() - before

    def close(self):
        for name in self("list", "--names").split():
            self("rm", name)


def launch_case(label, usual, *form):
    case(label, usual)(lambda setup, count: lambda: setup("run", *repeat(form, count), *TRUE))


launch_case("-e", 300, "-e", "V#=x")
launch_case("--set", 300, "--set", 'pass_env: "V#"')
launch_case("--allow and --deny", 100, "--allow", "a#.test", "--deny", "d#.test")
launch_case("--add-host", 300, "--add-host", "h#.test=192.0.2.1")
launch_case("tmpfs", 40, "--set", 'tmpfs { dst: "/t/#" }')


@case("arguments", 1000)
def arguments(setup, count):
    return lambda: setup("run", *TRUE, *repeat(["a#"], count))


@case("--env-file lines", 300)
def env_file(setup, count):
    (setup.dir / "env").write_text("".join(repeat(["V#=x\n"], count)))
    return lambda: setup("run", "--env-file", "env", *TRUE)


@case("-e from the caller", 300)
def inherited(setup, count):
    setup.export(count)
    return lambda: setup("run", *repeat(["-e", "V#"], count), *TRUE)


@case("pass_env, in exec", 300)
def passed(setup, count):
    setup.export(count)
    setup.start(*setup.config('pass_env: "V#"', count))
    return lambda: setup("exec", "box", *TRUE)


@case("env, in a second start", 200)
def compared(setup, count):
    config = setup.config('env { key: "V#" value: "x" }', count)
    setup.start(*config)
    return lambda: setup("start", "box", *config)


@case("--var, each in a mount", 40)
def variables(setup, count):
    config = setup.config('mount { src: "/none/{v#}" optional: true }', count)
    return lambda: setup("check", *config, *repeat(["--var", "v#=x"], count))


@case("published ports, in check", 2)
def published(setup, count):
    ports = [f"--publish={20000 + i}:80" for i in range(count)]
    return lambda: setup("check", *ports)


@case("mounts", 40)
def mounts(setup, count):
    setup.files("d/#/f", count)
    return lambda: setup("run", *repeat(["--rw", "d/#"], count), *TRUE)


@case("mounts behind a symlink", 40)
def linked_mounts(setup, count):
    setup.files("d/#/f", count)
    (setup.dir / "link").symlink_to("d")
    return lambda: setup("check", *repeat(["--rw", "link/#"], count))


def rule_case(label, usual, rule, file):
    @case(label, usual)
    def rules(setup, count):
        setup.files(f"w/{file}", count)
        config = setup.config(f"permission {{ effect: DENY {rule} }}", count)
        return lambda: setup("run", "-w", "w", *config, *TRUE)


rule_case("read-only rules", 40, 'operation: WRITE path: "d#/f"', "d#/f")
rule_case("rules with */, a folder each", 40, 'path: "*/*.k#"', "d#/f")
rule_case("rules with **, a folder each", 40, 'path: "**/*.k#"', "d#/f")


@case("rules, a symlink each", 40)
def linked_rules(setup, count):
    setup.files("w/f#", count)
    for i in range(count):
        (setup.dir / f"w/l{i}").symlink_to(f"f{i}")
    config = setup.config('permission { effect: DENY path: "l#" }', count)
    return lambda: setup("check", "-w", "w", *config)


@case("rules, a mount each", 40)
def mounted_rules(setup, count):
    setup.files("d/#/f", count)
    item = 'mount { src: "d/#" dst: "/m/#" } permission { effect: DENY path: ["/m/#/f", "/m/#/g"] }'
    config = setup.config(item, count)
    return lambda: setup("check", *config)


@case("repositories, each a mount", 10)
def repositories(setup, count):
    for name in ("objects/f", "refs/f", "hooks/f", "HEAD", "config"):
        setup.files(f"d/#/.git/{name}", count)
    rule = 'permission { effect: DENY operation: WRITE git_path: "{hooks,config}" }'
    return lambda: setup("run", "--set", rule, *repeat(["--rw", "d/#"], count), *TRUE)


@case("nsjail mounts", 40)
def nsjail_mounts(setup, count):
    flags = repeat(["-s", "target:/links/#"], count)
    return lambda: setup("nsjail", "-Q", "-R", "/", *flags, *TRUE)


@case("nsjail variables", 300)
def nsjail_variables(setup, count):
    setup.export(count)
    return lambda: setup("nsjail", "-Q", "-R", "/", *repeat(["-E", "V#"], count), *TRUE)


@case("bytes in a name", 160)
def long_name(setup, count):
    setup("start", "n" * count)
    return lambda: setup("exec", "n" * count, *TRUE)


@case("jails, in list", 2)
def jails(setup, count):
    for name in repeat(["j#"], count):
        setup("start", name)
    return lambda: setup("list", "--json")


@case("managed processes, started", 1)
def managed(setup, count):
    setup.start()

    def call():
        for _ in range(count):
            setup("exec", "box", "-d", "--", "sleep", "600")

    return call


@case("execs at once", 3)
def execs(setup, count):
    def call():
        argv = [setup.stockade, "exec", "box", "--", "cat"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        running = [subprocess.Popen(argv, env=setup.env, **pipes) for _ in range(count)]
        for process in running:
            process.stdin.write(b"x")
            process.stdout.read(1)
        for process in running:
            process.communicate()

    setup.start()
    return call


@case("glob --exclude, a file each", 50)
def exclusions(setup, count):
    setup.files("w/f#.txt", count)
    setup.start("-w", "w")
    return lambda: setup("file", "glob", "box", "*", *repeat(["--exclude", "*#.txt"], count))


@case("lines that an edit changes", 50_000)
def edit(setup, count):
    setup.start()
    setup("file", "write", "box", "f", data=b"a line of old text\n" * count)
    return lambda: setup("file", "edit", "box", "f", "--all", "--old", "old", "--new", "old.")


@case("KiB in an MCP write", 200)
def mcp_message(setup, count):
    params = {"name": "write", "arguments": {"path": "f", "content": "x" * (count << 10)}}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}

    def call():
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([setup.stockade, "mcp"], env=setup.env, **pipes) as server:
            server.stdin.write(json.dumps(request).encode() + b"\n")
            server.stdin.flush()
            server.stdout.readline()

    return call


def run(bench):
    print(f"  {'':30} {'1x is':>6} {'1x ms':>8} {'10x ms':>8} {'100x ms':>8}   100x to 10x")
    for index, (label, usual, prepare) in enumerate(CASES):
        times = []
        for factor in FACTORS:
            setup = Setup(bench, f"{index}-{factor}")
            try:
                call = prepare(setup, usual * factor)
                times.append(1000 * statistics.median(setup.measure(call) for _ in range(ROUNDS)))
            finally:
                setup.close()
        columns = " ".join(f"{time:8.1f}" for time in times)
        print(f"  {label:30} {usual:6} {columns}   {times[2] / times[1]:.1f}", flush=True)
