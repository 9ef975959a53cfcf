"""Events, labels, usage and pruning."""

import os
from datetime import UTC, datetime

import pytest
import stockade
from stockade import Jail, JailNotFoundError
from support import eventually, state_of


def test_events(name):
    with Jail(name) as jail:
        jail.exec(["false"], env={"A": "hush"})
        jail.write("f", "hush")
        jail.stop()
        events = jail.events()
        assert [event.type for event in events] == ["start", "exec", "exit", "file", "stop"]
        assert (events[1]["command"], events[2]["exit_code"]) == (["false"], 1)
        assert events[0].time <= events[-1].time <= datetime.now(UTC)
        assert "hush" not in repr(events)
        Jail.attach(name).remove()
        with pytest.raises(JailNotFoundError):
            jail.events()


def test_what_inspect_shows():
    with Jail(labels={"team": "a=b {c}"}) as jail:
        jail.write("f", os.urandom(100_000))
        jail.exec_detached(["sleep", "600"])
        info = jail.inspect()
    assert info.labels == {"team": "a=b {c}"}
    assert (info.version, info.published) == (stockade.__version__, ())
    assert min(info.usage.memory_bytes, info.usage.processes, info.usage.disk_bytes) > 0
    assert info.last_used_at <= datetime.now(UTC)


def test_labels_choose_what_is_listed_and_pruned(name):
    labels = {"test": name}
    Jail(name, labels=labels).close()
    with Jail():
        assert [info.name for info in Jail.list(labels=labels)] == [name]
    assert not Jail.prune("30d", labels=labels)
    eventually(lambda: Jail.prune(1, labels=labels, dry_run=True) == (name,))
    assert state_of(name) == "stopped"
    assert Jail.prune(1, labels=labels) == (name,)
    assert state_of(name) == "missing"
