"""Staging: start-up and diff with 100,000 files, against 10,000."""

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
