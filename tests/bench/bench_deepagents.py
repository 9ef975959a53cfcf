"""deepagents: StockadeSandbox's file methods, and BaseSandbox's own in the same jail."""

import os
import site
import statistics
import sys
import time
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(REPOSITORY / "python"))
for packages in REPOSITORY.glob(".venv/frameworks/lib/*/site-packages"):
    site.addsitedir(str(packages))

from deepagents.backends.sandbox import BaseSandbox  # noqa: E402
from stockade.deepagents import StockadeSandbox  # noqa: E402

ROUNDS = 100
ROOT = "/mnt/user-data/workspace"
SOURCE = "".join(f"value_{n} = compute({n})\n" for n in range(200))
# In this order each round leaves the tree as it found it.
CALLS = {
    "ls": ("ls", f"{ROOT}/pkg0"),
    "read": ("read", f"{ROOT}/pkg0/mod0.py"),
    "write": ("write", f"{ROOT}/new.py", SOURCE),
    "edit": ("edit", f"{ROOT}/new.py", "value_7 ", "seven "),
    "delete": ("delete", f"{ROOT}/new.py"),
    "glob": ("glob", "**/mod1.py", ROOT),
    "grep": ("grep", "needle", ROOT),
    "grep, path glob": ("grep", "needle", ROOT, "**/*.py"),
}


def make_tree(folder):
    for number in range(200):
        path = folder / f"pkg{number % 10}/mod{number // 10}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(SOURCE + "needle\n" * (number % 20 == 0))


def measure(sandbox):
    times = {label: {BaseSandbox: [], StockadeSandbox: []} for label in CALLS}
    for _ in range(ROUNDS):
        for kind in BaseSandbox, StockadeSandbox:
            for label, (method, *args) in CALLS.items():
                start = time.perf_counter()
                result = getattr(kind, method)(sandbox, *args)
                times[label][kind].append((time.perf_counter() - start) * 1000)
                assert result.error is None, result.error
    return {label: [*map(statistics.median, both.values())] for label, both in times.items()}


def run(bench):
    os.environ.update(STOCKADE_BINARY=str(bench.stockade), STOCKADE_HOME=bench.env["STOCKADE_HOME"])
    make_tree(bench.dir / "tree")
    with StockadeSandbox(workspace=bench.dir / "tree") as sandbox:
        medians = measure(sandbox)
    medians["one of each"] = [sum(column) for column in zip(*medians.values(), strict=True)]
    print(f"  {f'median ms of {ROUNDS}':24} {'inherited':>9} {'native':>9}   times faster")
    for label, (inherited, native) in medians.items():
        print(f"  {label:24} {inherited:9.2f} {native:9.2f}   {inherited / native:.1f}")
