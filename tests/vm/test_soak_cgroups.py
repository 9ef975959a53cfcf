"""A small crowd, whose limited jails have cgroups. None may be left."""

from crowd import soak
from test_cgroups import delegated  # noqa: F401


def test_no_cgroup_is_left(stockade, delegated):  # noqa: F811
    """Root's cgroups are stockade's to remove, and the ordinary user's are systemd's scopes."""
    if stockade.user.uid == 0:
        stockade.env["STOCKADE_CGROUP"] = str(delegated[0] / "jails")
    result = stockade.run("--json", "--memory", "64M", "true").json()
    assert result["limits"]["memory"] == "cgroup"
    soak(stockade, seed=1, operations=80, client_count=4)
