"""Runs `stockade-image fetch` against servers that the test starts."""

import json
import random

import images
import pytest
from mock_registry import MockRegistry
from registry import BASIC, PASSWORD, REFRESH_TOKEN, make_certificate

LAYER_SIZE = 300_000


def sample_image(path):
    """Two layers, of which the first is LAYER_SIZE bytes and a little more."""
    noise = random.Random(1).randbytes(LAYER_SIZE)
    return images.layout(path, [[images.file("noise", noise)], [images.file("motd", "hello")]])


class Fetcher:
    def __init__(self, unpacker, certificate):
        self.stockade, self.helper = unpacker.stockade, unpacker.helper
        self.certificate = certificate
        self.blobs = self.stockade.folder("store") / "blobs"
        self.image = sample_image(self.stockade.dir / "sample")
        self.layer = self.image.manifest["layers"][0]["digest"]
        self.servers = []
        # Without it, Podman's auth file of the user who runs the tests would be read.
        self.stockade.env["XDG_RUNTIME_DIR"] = str(self.stockade.folder("run"))

    def mock(self, fault=None, *, tls=False):
        self.servers.append(MockRegistry(self.image, fault, self.certificate if tls else None))
        return self.servers[-1]

    def trust(self, certificate=None):
        text = (certificate or self.certificate).read_text()
        self.stockade.env["SSL_CERT_FILE"] = str(self.stockade.file("trusted.pem", text))

    def log_in(self, key, entry=None, path="home/.docker/config.json"):
        return self.stockade.file(path, json.dumps({"auths": {key: entry or {"auth": BASIC}}}))

    def spawn(self, reference, *flags, **options):
        command = self.helper, "fetch", self.blobs, reference, *flags
        return self.stockade.spawn_program(*command, **options)

    def answer(self, process):
        """Whatever happened, no secret is shown and each stored blob has its name's digest."""
        outcome = process.finish()
        assert (outcome.status, outcome.stderr) == ("error" in outcome.json(), "")
        assert not [x for x in (PASSWORD, BASIC, REFRESH_TOKEN) if x in outcome.stdout]
        for digest in self.stored():
            if not digest.endswith(".partial"):
                assert images.digest_of(self.path(digest).read_bytes()) == digest
        return outcome.json()

    def path(self, digest):
        return self.blobs / digest.replace(":", "/")

    def stored(self):
        return {f"sha256:{path.name}" for path in self.blobs.glob("sha256/*")}

    def pull(self, reference, *flags, **options):
        """Asserts that the whole image has arrived, and returns it."""
        answer = self.answer(self.spawn(reference, *flags, **options))
        assert "error" not in answer, answer
        image = images.Image(self.blobs.parent, answer["digest"], answer["manifest"])
        parts = image.manifest["config"], *image.manifest["layers"]
        assert {part["digest"] for part in parts} <= self.stored()
        return image

    def error(self, reference, *flags, **options):
        return self.answer(self.spawn(reference, *flags, **options))["error"]


@pytest.fixture(name="registry_folder", scope="session")
def make_registry_folder(tmp_path_factory):
    folder = tmp_path_factory.getbasetemp() / "registry"
    folder.mkdir(exist_ok=True)
    return folder


@pytest.fixture(name="fetcher")
def make_fetcher(unpacker, registry_folder):
    fetcher = Fetcher(unpacker, make_certificate(registry_folder))
    yield fetcher
    for server in fetcher.servers:
        server.close()
