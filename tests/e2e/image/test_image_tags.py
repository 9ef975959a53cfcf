"""When the store asks a registry, and when it does not."""

import shutil
import signal
import threading
from contextlib import closing
from dataclasses import replace

import pytest
from harness import wait_until
from image_store import Images, output
from mock_registry import MockRegistry
from named import Jail

pytestmark = pytest.mark.only("ordinary")


@pytest.fixture(name="images")
def make_images(stockade):
    stockade.env["XDG_RUNTIME_DIR"] = str(stockade.folder("run"))  # without anybody's logins
    return Images(stockade)


@pytest.fixture(name="registry")
def make_registry(images):
    with closing(MockRegistry(images.make("old"))) as registry:
        yield registry


def test_only_a_pull_asks_again_for_a_tag(images, registry):
    old = registry.image
    assert images.version(registry.reference) == "old"
    registry.image = new = images.make("new")
    registry.requests.clear()
    for name in (registry.reference, f"{registry.address}/team/app@{old.digest}"):
        assert images.version(name) == "old"
    assert registry.requests == []
    assert images("pull", registry.reference).ok() == f"{new.digest}\n"
    assert not registry.asked_for(old.manifest["layers"][0]["digest"])
    assert images.version(registry.reference) == "new"


def test_a_jail_fetches_its_own_digest_again_and_not_the_tag(stockade, images, registry):
    jail = Jail(stockade)
    output(jail("start", "--image", registry.reference))
    jail("stop").ok()
    registry.image = images.make("new")
    shutil.rmtree(images.folder)
    output(jail("start"))
    assert output(jail.sh("cat /version")) == "old"


def test_one_of_many_downloads_and_another_takes_over(stockade, images, registry):
    layer, go_on = registry.image.manifest["layers"][0]["digest"], threading.Event()
    registry.fault = lambda request, reply: (
        layer in request.path and replace(reply, stop_at=1000, hold=go_on)
    )
    command = ("run", "--image", registry.reference, "--", "cat", "/version")
    first = stockade.spawn(*command)
    wait_until(lambda: registry.asked_for(layer))
    others = [stockade.spawn(*command) for _ in range(3)]
    first.send_signal(signal.SIGINT)
    assert first.finish().status == -signal.SIGINT
    go_on.set()
    assert [output(run.finish()) for run in others] == ["old"] * 3
    assert len(registry.asked_for(layer)) == len(registry.asked_for("/manifests/")) == 2


def test_a_failed_pull_names_the_image(stockade, images, registry):
    registry.fault = lambda request, reply: replace(reply, status=404)
    other = stockade.file("other", "text")
    for reference in (
        f"{registry.address}/team/app:13",
        f"oci:{images.layout}:13",
        f"oci:{stockade.folder('empty')}",
        f"oci-archive:{other}",
        f"docker-archive:{other}",
    ):
        images("pull", reference).fails(f"cannot pull {reference}: ")
        stockade.run("--image", reference, "--", "true").fails(f"cannot pull {reference}: ")
