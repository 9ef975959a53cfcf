"""Runs the benchmarks: each bench_NAME.py here has a docstring and a run(bench) function."""

import argparse
import importlib
import os
import platform
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

ORDINARY_ID = 54321  # root measures as this user, who needs no account
WARM_UP_ROUNDS = 20


class Bench:
    """What a benchmark gets: `stockade`, a folder `dir`, `env`, and compare()."""

    def __init__(self, folder, rounds):
        self.stockade = folder / "stockade"
        self.dir = Path(tempfile.mkdtemp(dir=folder))
        self.env = {"PATH": "/usr/bin:/bin", "STOCKADE_HOME": str(self.dir / "state")}
        self._interleave = folder / "interleave"
        self._rounds = rounds

    def compare(self, commands, baseline, rounds=None):
        """Times {label: argv} in turns, and prints each median and its ratio to the baseline's."""
        argv = [self._interleave, min(rounds or self._rounds, self._rounds) + WARM_UP_ROUNDS]
        for command in commands.values():
            argv += [len(command), *command]
        output = subprocess.check_output(
            [str(word) for word in argv], stdin=subprocess.DEVNULL, cwd=self.dir, env=self.env
        )
        rounds = [[int(time) / 1e6 for time in line.split()] for line in output.splitlines()]
        times = dict(zip(commands, zip(*rounds[WARM_UP_ROUNDS:], strict=True), strict=True))
        print(f"  {'':24} {'median ms':>9} {'quartiles':>15}   ratio to {baseline}")
        for label, samples in times.items():
            low, median, high = statistics.quantiles(samples)
            ratio = median / statistics.median(times[baseline])
            print(f"  {label:24} {median:9.2f} {f'{low:.2f} to {high:.2f}':>15}   {ratio:.2f}")


def become_ordinary(folder):
    """Only the effective ids would not do: bubblewrap takes that for a setuid install."""
    if os.geteuid() == 0:
        os.chown(folder, ORDINARY_ID, ORDINARY_ID)
        os.setgroups([])
        os.setgid(ORDINARY_ID)
        os.setuid(ORDINARY_ID)


def main():
    known = sorted(path.stem[len("bench_") :] for path in Path(__file__).parent.glob("bench_*.py"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="the build folder")
    parser.add_argument("--rounds", type=int, default=500)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    args = parser.parse_args()
    if unknown := set(args.names) - set(known):
        parser.error(f"no benchmark is called {unknown.pop()}; there are: {', '.join(known)}")
    modules = [importlib.import_module(f"bench_{name}") for name in args.names or known]
    with tempfile.TemporaryDirectory(prefix="stockade-bench-") as name:
        folder = Path(name)
        for program in ("stockade", "tests/bench/interleave"):
            Path(shutil.copy(args.build / program, folder)).chmod(0o755)
        become_ordinary(folder)
        print(f"Linux {platform.release()}, {os.cpu_count()} cores, {args.rounds} rounds")
        for module in modules:
            print(f"\n{module.__doc__}")
            module.run(Bench(folder, args.rounds))


if __name__ == "__main__":
    main()
