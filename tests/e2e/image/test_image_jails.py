"""What a jail gets from its image: files, variables, user, working folder and command."""

import pytest
from harness import WORKSPACE
from images import busybox_image, file, folder
from named import Jail


def image(stockade, *layers, **config):
    return "--image", busybox_image(stockade.dir / "layout", *layers, config=config).reference


def output(outcome):
    """Without subordinate ids there is a warning, so stderr may have text."""
    assert outcome.status == 0, outcome.stderr
    return outcome.stdout


@pytest.mark.callers
def test_a_run_can_write_anywhere_and_leaves_the_image_as_it_was(stockade):
    options = image(stockade, [file("etc/motd", "hello\n")])
    script = "id -u; cat /etc/motd; ls /new 2>/dev/null || :; echo x >/etc/motd; mkdir -p /new/a"
    assert [output(stockade.sh(script, *options)) for _ in range(2)] == ["0\nhello\n"] * 2


@pytest.mark.callers
def test_a_named_jail_keeps_its_system_layer_to_itself(stockade):
    options = image(stockade, [file("etc/motd", "hello\n"), folder("opt")])
    jail = Jail(stockade)
    output(jail("start", *options))
    output(jail.sh("echo changed >/etc/motd; rmdir /opt; echo x >~/kept"))
    jail("stop").ok()
    assert output(jail.sh("cat /etc/motd /root/kept; test ! -e /opt; pwd")).split() == [
        "changed",
        "x",
        WORKSPACE,
    ]
    assert output(stockade.sh("cat /etc/motd", *options)) == "hello\n"
    jail("diff").fails("staged")
    jail("apply").fails("staged")
