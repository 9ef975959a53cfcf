"""The record of what happens in a named jail."""

import json
import re

from harness import mount
from named import Jail


def events(jail, *types):
    """Without their times, once those are checked."""
    found = [json.loads(line) for line in jail("events", "--json").ok().split("\n")[:-1]]
    times = [event.pop("time") for event in found]
    assert times == sorted(times)
    assert all(re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z", time) for time in times)
    return [event for event in found if not types or event["type"] in types]


def test_a_day_in_a_jail(stockade):
    jail = Jail(stockade).start("--allow", "a.test", "--stage", stockade.folder("project"))
    assert jail("exec", "--", "sh", "-c", "exit 3").status == 3
    stockade("file", "write", "box", "notes", input="text").ok()
    assert jail("exec", "--", "getent", "ahostsv4", "b.test").status == 2
    assert jail("exec", "--timeout", "50ms", "--", "sleep", "999").status == 124
    jail("stop").ok()
    assert jail("apply").status == 0
    found = events(jail)
    assert jail.inspect()["state"] == "stopped"
    assert found[:4] == [
        {"type": "start"},
        {"type": "exec", "id": 1, "command": ["sh", "-c", "exit 3"], "managed": False},
        {"type": "exit", "id": 1, "exit_code": 3, "reason": "exited"},
        {"type": "file", "tool": "write", "path": "notes"},
    ]
    assert {"type": "refused", "host": "b.test", "port": 0} in found
    assert events(jail, "exit")[-1]["reason"] == "timeout"
    assert [event["limit"] for event in events(jail, "limit")] == ["timeout"]
    assert found[-2:] == [
        {"type": "stop", "reason": "requested"},
        {"type": "apply", "applied": 1, "conflicts": 0},
    ]
    lines = jail("events").ok().splitlines()
    assert len(lines) == len(found)
    assert lines[1].endswith(' exec id=1 command=["sh","-c","exit 3"] managed=false')
    stockade("events", "missing").fails("there is no jail")


def test_following_ends_with_the_jail(stockade):
    jail = Jail(stockade).start()
    follower = stockade.spawn("events", "box", "-f", "--json")
    assert json.loads(follower.read_line())["type"] == "start"
    jail.sh("true").ok()
    assert json.loads(follower.read_line())["type"] == "exec"
    jail("stop").ok()
    assert [json.loads(x)["type"] for x in follower.finish().ok().splitlines()] == ["exit", "stop"]


def test_no_event_holds_a_value_or_content(stockade):
    config = 'env { key: "A" value: "hunter2-a" } pass_env: "B"'
    jail = Jail(stockade).start("--set", config)
    output = jail.sh("echo $A $B $C", "-e", "C=hunter2-c", env={"B": "hunter2-b"}).ok()
    assert output.count("hunter2") == 3
    stockade("file", "write", "box", "notes", input="hunter2-d").ok()
    assert stockade("file", "grep", "box", "hunter2-d").status == 0
    assert len(events(jail, "exec", "file")) == 3
    assert not any(b"hunter2" in x.read_bytes() for x in (jail.folder() / "events").iterdir())


def test_a_text_stays_a_text(stockade):
    jail = Jail(stockade).start()
    forged = '"]}\n{"time":"2000-01-01T00:00:00.000000Z","type":"stop"}\n\\\x1b[2J\x9bé'
    jail("exec", "--", "echo", forged, b"\xff").ok()
    jail("exec", "--", "true", "é\x01" * 5000, "more").ok()
    jail("exec", "--", "true", *[""] * 5000).ok()
    first, *long = events(jail, "exec")
    assert first["command"] == ["echo", forged, "\ufffd"]
    assert [event["truncated"] for event in long] == [True, True]
    assert events(jail, "stop") == []
    assert max(map(len, jail("events", "--json").ok().encode().split(b"\n"))) < 4096
    assert not {"\x1b", "\x9b"} & set(jail("events").ok())


def test_the_jail_cannot_reach_its_events(stockade):
    jail = Jail(stockade).start(*mount(stockade.dir, "/host", "READ_WRITE"))
    code = """
        path = "/host/state/jails/box/events/commands"
        print(attempt(open, path, "a"), attempt(os.unlink, path), attempt(open, path))
    """
    assert "ok" not in jail.python(code).ok().split()
    assert [event["type"] for event in events(jail)] == ["start", "exec", "exit"]


def test_a_flood_hides_neither_a_command_nor_another_host(stockade):
    jail = Jail(stockade).start("--allow", "a.test")
    code = """
        import socket
        for name in ["flood.test"] * 3000 + ["other.test"]:
            try:
                socket.gethostbyname(name)
            except OSError:
                pass
    """
    assert jail.python(code).status == 0
    hosts = [event["host"] for event in events(jail, "refused")]
    dropped = sum(event["dropped"] for event in events(jail, "limit"))
    assert dropped > 0
    assert len(hosts) + dropped == 3001
    assert hosts[-1] == "other.test"
    assert len(events(jail, "start", "exec", "exit")) == 3


def test_the_record_is_capped_and_says_so(stockade):
    jail = Jail(stockade).start()
    jail.sh("true").ok()
    for number in range(300):
        stockade("file", "stat", "box", f"{number}/" + "long/" * 790)
    numbers = [int(event["path"].split("/")[0]) for event in events(jail, "file")]
    assert 100 < len(numbers) < 300
    assert numbers == list(range(300 - len(numbers), 300))
    assert {"type": "limit", "limit": "event_history"} in events(jail)
    assert len(events(jail, "start", "exec", "exit")) == 3
    assert max(x.stat().st_size for x in (jail.folder() / "events").iterdir()) <= 512 << 10


def test_a_torn_line_costs_no_other(stockade):
    jail = Jail(stockade).start()
    jail("stop").ok()
    with open(jail.folder() / "events/commands", "a") as file:
        file.write('{"time":"20')
    jail.start()
    assert [event["type"] for event in events(jail)] == ["start", "stop", "start"]


def test_what_cannot_be_written_is_counted(stockade):
    jail = Jail(stockade).start()
    obstacle = jail.folder() / "events/files"
    obstacle.mkdir()
    for _ in range(3):
        assert stockade("file", "stat", "box", ".").status == 0
    jail("events").fails("cannot read", obstacle)
    obstacle.rmdir()
    jail("stop").ok()
    assert events(jail, "file", "limit") == [{"type": "limit", "limit": "events", "dropped": 3}]
