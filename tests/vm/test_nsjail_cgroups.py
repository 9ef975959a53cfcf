"""nsjail's cgroup flags under cgroup v2. They change the machine's cgroups."""

import signal
from pathlib import Path

import pytest
from harness import descendants, proc_text, wait_until
from nsjail import Nsjail

ROOT = Path("/sys/fs/cgroup")
LIMITS = (
    "--use_cgroupv2",
    "--cgroup_mem_max=67108864",
    "--cgroup_mem_swap_max=0",
    "--cgroup_pids_max=20",
    "--cgroup_cpu_ms_per_sec=500",
)


@pytest.mark.only("root")
@pytest.mark.parametrize("flags", [(), ("--disable_proc",)])
def test_the_limits_are_a_cgroup_that_goes_with_the_launcher(stockade, flags):
    nsjail = Nsjail(stockade)
    del stockade.env["STOCKADE_CGROUP"]
    process = nsjail.spawn_sh("echo up; sleep 600", *LIMITS, *flags)
    assert process.read_line() == "up"
    inside = proc_text(descendants(process.pid)[-1], "cgroup")
    cgroup = ROOT / inside.strip().removeprefix("0::/")
    assert cgroup.parent == ROOT
    names = "memory.max", "memory.swap.max", "pids.max", "cpu.max"
    found = [(cgroup / name).read_text().strip() for name in names]
    assert found == ["67108864", "0", "21", "50000 100000"]
    process.send_signal(signal.SIGKILL)
    process.finish()
    wait_until(lambda: not cgroup.exists())
