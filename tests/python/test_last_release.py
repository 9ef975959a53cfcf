"""Jails that the last release made, running and stopped."""

import subprocess
import sys

import pytest
from stockade import Jail, RestartNeededError
from support import REPOSITORY, forbid_the_program

sys.path.append(str(REPOSITORY / "tests/e2e"))
import release


@pytest.fixture(scope="module")
def old():
    program = release.build()
    return lambda *words: subprocess.run([program, *words], check=True, capture_output=True)


@pytest.mark.parametrize("state", ["running", "stopped"])
def test_a_staged_jail_of_the_last_release(old, state, name, tmp_path, monkeypatch):
    (tmp_path / "f").write_text("host\n")
    old("exec", name, "--create", "--stage", tmp_path, "--", "sh", "-c", "echo old >> f")
    if state == "stopped":
        old("stop", name)
    jail = Jail.attach(name)
    assert (jail.info.state, jail.info.version, jail.info.labels) == (state, None, {})
    assert jail.exec(["sh", "-c", "cat >> f"], input="once\n").ok
    Jail.attach(name).write("f", "more\n", append=True)
    assert jail.edit("f", "more", "new") == 1
    with jail.spawn(["cat", "f"]) as process:
        assert process.stdout.read() == jail.read_bytes("f") == b"host\nold\nonce\nnew\n"
    id = jail.exec_detached(["sleep", "600"])
    assert [process.id for process in jail.inspect().processes] == [id]
    assert jail.apply().check().done == ("f",)
    assert (tmp_path / "f").read_text() == "host\nold\nonce\nnew\n"
    if state == "running":
        assert jail.inspect().pid == jail.info.pid
        for call in jail.processes, jail.pause, lambda: jail.attach_process(id):
            with pytest.raises(RestartNeededError, match="stop"):
                call()
        jail.stop(grace=0)
        assert jail.exec(["true"]).ok
        assert not jail.processes()
    with monkeypatch.context() as patch:
        forbid_the_program(patch)
        assert jail.stat("f").size == 18
