"""Jail(image=...), and the framework backends on an image."""

import fcntl
import os
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest
from images import busybox_image, file
from stockade import AsyncJail, Image, Jail, StockadeError
from stockade.deepagents import StockadeSandbox


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    config = {"User": "app", "WorkingDir": "/home/app", "Env": ["PATH=/bin", "FROM=image"]}
    folder = tmp_path_factory.mktemp("images") / "{braces}"
    return busybox_image(folder, [file("version", "1")], config=config)


def test_a_jail_runs_on_an_image(image):
    with Jail(image=image.reference) as jail:
        assert jail.info.image == Image(image.reference, image.digest)
        jail.write("note", "hello")
        assert jail.exec("id -un; echo $FROM; cat ~/note").stdout == "app\nimage\nhello"


async def test_an_async_jail_runs_on_an_image(image):
    async with AsyncJail(image=image.reference, plain_http=True) as jail:
        assert "image_plain_http: true" in jail.sync.info.config
        assert (await jail.exec("cat /version")).stdout == "1"


def test_bad_images(jail, tmp_path):
    assert jail.info.image is None
    with pytest.raises(StockadeError, match="missing"):
        Jail(image=f"oci:{tmp_path}/missing")
    with pytest.raises(TypeError, match="oci:DIR"):
        Jail(image=tmp_path)


def test_a_slow_pull_meets_no_deadline_and_holds_up_no_other_jail(image, state, monkeypatch):
    Jail(image=image.reference).close()
    for limit in ("QUIET", "PATIENCE"):
        monkeypatch.setattr(f"stockade._connection.{limit}", 0.2)
    # A launch waits for this lock as it does for a pull.
    folder = os.open(Path(state, "images/images", image.digest[7:]), os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    with ThreadPoolExecutor(1) as pool:
        try:
            slow = pool.submit(Jail, image=image.reference)
            Jail().close()
            assert not wait([slow], timeout=1).done
        finally:
            monkeypatch.undo()
            os.close(folder)
        with slow.result() as jail:
            assert jail.exec("cat /version").stdout == "1"


def test_deepagents_on_an_image(image, name):
    with StockadeSandbox(name, image=image.reference) as sandbox:
        assert sandbox.write("/large_tool_results/a", "offloaded").error is None
        assert sandbox.execute("cat /var/tmp/deepagents/large_tool_results/a").output == "offloaded"
        assert sandbox.execute("cat /version").output == "1"


def test_the_jail_and_each_command_can_have_a_user(image, route):
    with Jail(image=image.reference, user=0) as jail:
        if any("no range of ids" in warning for warning in jail.info.warnings):
            pytest.skip("this user has no subordinate ids")
        assert jail.exec("id -un").stdout == "root\n"
        assert jail.exec("echo $(id -G) $HOME", user="app").stdout == "1000 50 /home/app\n"
        assert jail.exec("id -u", user=1000).stdout == "1000\n"
        with jail.spawn("id -g", user="app:staff") as process:
            assert process.stdout.read() == b"50\n"
        with pytest.raises(StockadeError, match="absent"):
            jail.exec("true", user="absent")


async def test_an_unprivileged_jail_has_one_user(image):
    async with AsyncJail(image=image.reference, unprivileged=True) as jail:
        assert (await jail.exec("id -un", user="app")).stdout == "app\n"
        with pytest.raises(StockadeError, match="only the user 1000"):
            await jail.exec("true", user="root")
