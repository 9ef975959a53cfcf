"""Network: launch with an allow list, and one TCP stream beside slirp4netns and pasta."""

import statistics
import subprocess
import sys
from pathlib import Path

PYTHON = "/usr/bin/python3"
PORT = 5201
ROUNDS = 7
# Read now: a benchmark runs as a user who may not be able to read this folder.
PEER = Path(__file__).with_name("network_peer.py").read_text()


def run(bench):
    # Everything runs in a network namespace of its own, where the only server is the benchmark's.
    peer = bench.dir / "network_peer.py"
    peer.write_text(PEER)
    launch = [bench.stockade, "run"]
    commands = {
        "no network": [*launch, "--", "/bin/true"],
        "allow list": [*launch, "--allow", "example.com", "--allow", "*.example.org", "/bin/true"],
    }
    bench.compare(commands, baseline="no network")
    sys.stdout.flush()
    inside = ["unshare", "--map-current-user", "--keep-caps", "--net", "--"]
    output = subprocess.check_output(
        [*inside, PYTHON, peer, "compare", bench.stockade, str(PORT), str(ROUNDS)],
        stdin=subprocess.DEVNULL,
        cwd=bench.dir,
        env=bench.env | {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
        text=True,
    )
    rates = {}
    for line in output.splitlines():
        label, direction, rate = line.split()
        rates.setdefault(label, {}).setdefault(direction, []).append(float(rate))
    print(f"\n  {'median Gbit/s (ratio)':24} {'download':>14} {'upload':>14}")
    for label, samples in rates.items():
        cells = []
        for direction in ("download", "upload"):
            if direction not in samples:
                cells.append("failed")
                continue
            median = statistics.median(samples[direction])
            direct = statistics.median(rates["direct"][direction])
            cells.append(f"{median:.1f} ({median / direct:.2f})")
        print(f"  {label:24} {cells[0]:>14} {cells[1]:>14}")
