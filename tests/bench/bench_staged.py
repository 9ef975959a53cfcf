"""Staging: start-up and diff with 100,000 files, against 10,000; a call with a large layer."""

import shutil
import subprocess

SIZES = (10_000, 100_000)
ROUNDS = 100


def make_tree(folder, count):
    for index in range(count // 100):
        (folder / f"d{index}").mkdir(parents=True)
        for name in range(100):
            (folder / f"d{index}/f{name}").touch()
    (folder / "bin").mkdir()
    shutil.copy(shutil.which("busybox"), folder / "bin/true")
    return folder


def compare_calls(bench, tree):
    """`exec` and a file tool with an empty layer, and with 20,000 changed files."""
    print("  Calls:")
    touch = "find $(seq -f d%g 0 199) -type f -exec touch {} +"
    jails = {"none": ":", "20,000": touch}
    try:
        for name, script in jails.items():
            create = [bench.stockade, "exec", name, "--create", "--stage", tree]
            subprocess.run([*create, "sh", "-c", script], env=bench.env, check=True)
        for verb, operand in [(["exec"], "true"), (["file", "stat"], "bin")]:
            calls = {f"{verb[-1]}, {n} changed": [bench.stockade, *verb, n, operand] for n in jails}
            bench.compare(calls, next(iter(calls)))
    finally:
        for name in jails:
            subprocess.run([bench.stockade, "rm", name], env=bench.env, check=True)


def run(bench):
    trees = {f"{count:,} files": make_tree(bench.dir / str(count), count) for count in SIZES}
    small = next(iter(trees))
    launch = [bench.stockade, "run"]
    for title, options in [
        ("a staged image", ["--set", "rootfs { access: STAGED }", "--rootfs"]),
        ("a staged workspace", ["--stage"]),
    ]:
        print(f"  Launch on {title}:")
        commands = {label: [*launch, *options, tree, "/bin/true"] for label, tree in trees.items()}
        bench.compare(commands, small, rounds=ROUNDS)

    compare_calls(bench, trees[f"{SIZES[1]:,} files"])

    print("  diff:")
    cases = {f"10 of {label}": (tree, 1) for label, tree in trees.items()}
    cases[f"1,000 of {small}"] = (trees[small], 100)
    commands = {}
    try:
        for index, (label, (tree, folders)) in enumerate(cases.items()):
            edit = f"for d in $(seq {folders}); do for f in d$((d-1))/f?; do echo x >$f; done; done"
            create = [bench.stockade, "exec", f"j{index}", "--create", "--stage", tree]
            subprocess.run([*create, "sh", "-c", edit], env=bench.env, check=True)
            commands[label] = [bench.stockade, "diff", f"j{index}"]
        bench.compare(commands, f"10 of {small}", rounds=ROUNDS)
    finally:
        for index in range(len(commands)):
            subprocess.run([bench.stockade, "rm", f"j{index}"], env=bench.env, check=True)
