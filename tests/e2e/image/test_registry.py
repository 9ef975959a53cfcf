"""Pulls from a real docker-registry, of images that buildah built and skopeo pushed."""

import json
import platform
import shutil
from contextlib import ExitStack
from pathlib import Path

import images
import pytest
from fetching import make_fetcher, make_registry_folder, sample_image  # noqa: F401
from registry import (
    BASIC,
    PASSWORD,
    REFRESH_TOKEN,
    REMOTE_HOST,
    USER,
    Registry,
    tool,
)
from unpacking import make_unpacker  # noqa: F401

MUSL_COMPILER = f"{platform.machine()}-linux-musl-gcc"
MUSL_LOADER = Path(f"/lib/ld-musl-{platform.machine()}.so.1")


def needs(*programs):
    missing = [name for name in programs if not shutil.which(name)]
    return pytest.mark.skipif(bool(missing), reason=f"not installed: {missing}")


pytestmark = [pytest.mark.slow, pytest.mark.only("ordinary"), needs("docker-registry", "skopeo")]


@pytest.fixture(scope="module")
def registries(registry_folder):
    """One of each kind. All hold the sample image as team/app:1 and public/app:latest."""
    with ExitStack() as stack:
        kinds = "plain", "tls", "basic", "token"
        found = {kind: stack.enter_context(Registry(registry_folder, kind)) for kind in kinds}
        source = sample_image(registry_folder / "sample").reference
        for name in "team/app:1", "public/app:latest":
            found["plain"].push(source, name, "--preserve-digests")
        yield found


def app(registry):
    return f"{registry.address}/team/app:1"


@pytest.fixture(scope="module")
def musl_image(registry_folder):
    folder = registry_folder / "musl"
    (folder / "context").mkdir(parents=True)
    source = b'#include <stdio.h>\nint main(void) { puts("hello from musl"); }'
    tool(folder, MUSL_COMPILER, "-xc", "-", "-o", "context/hello", input=source)
    shutil.copy(MUSL_LOADER, folder / "context/loader")
    steps = "FROM scratch", f"COPY loader {MUSL_LOADER}", "COPY hello /bin/", 'CMD ["/bin/hello"]'
    (folder / "context/Containerfile").write_text("\n".join(steps))
    buildah = "buildah", "--storage-driver=vfs", f"--root={folder}/root", f"--runroot={folder}/run"
    tool(folder, *buildah, "build", "--isolation=chroot", "--layers", "-t", "musl", "context")
    tool(folder, *buildah, "push", "musl", f"oci:{folder}/layout:musl")
    return f"oci:{folder}/layout:musl"


@needs("buildah", MUSL_COMPILER)
def test_a_musl_image_runs_in_each_format(fetcher, stockade, musl_image):
    formats = {
        "docker.image.rootfs.diff.tar.gzip": ["--format=v2s2"],
        "oci.image.layer.v1.tar+gzip": [],
        "oci.image.layer.v1.tar+zstd": ["--dest-compress-format=zstd"],
    }
    for number, (media_type, options) in enumerate(formats.items()):
        # In a registry that has the gzip layers already, skopeo would reuse them.
        with Registry(stockade.folder(f"registry{number}")) as registry:
            reference = registry.push(musl_image, "musl:1", *options)
            types = [layer["mediaType"] for layer in fetcher.pull(reference).manifest["layers"]]
            first = stockade.run("--image", reference)
        assert types == [f"application/vnd.{media_type}"] * 2
        without_registry = stockade.run("--image", reference)
        for outcome in first, without_registry:
            assert (outcome.status, outcome.stdout) == (0, "hello from musl\n"), outcome.stderr


def test_by_tag_by_digest_and_by_the_default_tag(fetcher, registries):
    address, digest = registries["plain"].address, fetcher.image.digest
    for name in "team/app:1", f"team/app@{digest}", f"team/app:other@{digest}", "public/app":
        assert fetcher.pull(f"{address}/{name}").digest == digest


@pytest.mark.parametrize("name", ["team/app:2", "team/none", "team/app@sha256:" + "0" * 64])
def test_a_missing_image(fetcher, registries, name):
    assert "no such image" in fetcher.error(f"{registries['plain'].address}/{name}")


@pytest.mark.parametrize("form", ["oci", "v2s2"])
def test_an_index_gives_this_machines_image(fetcher, unpacker, registries, tmp_path, form):
    def push(*architectures):
        entries = []
        for name in architectures:
            image = images.layout(tmp_path, [[images.file("for", name)]], architecture=name)
            entry = images.add_blob(tmp_path, images.MANIFEST_TYPE, image.manifest)
            entries.append(entry | {"platform": {"os": "linux", "architecture": name}})
        index = {"schemaVersion": 2, "mediaType": images.INDEX_TYPE, "manifests": entries}
        top = images.add_tag(tmp_path, "all", images.add_blob(tmp_path, images.INDEX_TYPE, index))
        return registries["plain"].push(top.reference, f"multi:{form}", "--all", f"--format={form}")

    image = fetcher.pull(push("s390x", images.ARCHITECTURE, "riscv64"))
    assert unpacker.tree(image)["for"].content == images.ARCHITECTURE.encode()
    assert len(fetcher.stored()) == 3
    assert "only for linux/s390x, linux/riscv64" in fetcher.error(push("s390x", "riscv64"))


@pytest.mark.parametrize("program", ["containers", "docker"])
def test_tls_needs_a_known_authority(fetcher, stockade, registries, program):
    registry = registries["tls"]
    assert f"certs.d/{registry.address}/" in fetcher.error(app(registry))
    path = f"home/.config/{program}/certs.d/{registry.address}/ca.crt"
    stockade.file(path, registry.certificate.read_text())
    fetcher.pull(app(registry))
    assert "certificate" in fetcher.error(app(registries["basic"]))  # which has another port


def test_the_systems_authorities(fetcher, stockade, registries):
    registry = registries["tls"]
    copy = stockade.file("hashed/ca.pem", registry.certificate.read_text())
    tool(copy.parent, "openssl", "rehash", ".")
    fetcher.pull(app(registry), env={"SSL_CERT_DIR": str(copy.parent)})
    bundle_only = stockade.host(f"mount --bind {copy} /etc/ssl/certs/ca-certificates.crt")
    fetcher.pull(app(registry), via=bundle_only)


def test_tls_needs_the_right_name(fetcher, registries):
    fetcher.trust()
    assert "subject name" in fetcher.error(f"other.localhost:{registries['tls'].port}/team/app:1")


def test_plain_http_elsewhere_must_be_asked_for(fetcher, registries):
    reference = f"{REMOTE_HOST}:{registries['plain'].port}/team/app:1"
    assert "add --plain-http" in fetcher.error(reference)
    fetcher.pull(reference, "--plain-http")


@pytest.mark.parametrize("kind", ["basic", "token"])
def test_a_login(fetcher, registries, kind):
    registry = registries[kind]
    fetcher.trust()
    assert f"docker login {registry.address}" in fetcher.error(app(registry))
    path = fetcher.log_in(registry.address, {"username": USER, "password": PASSWORD + "?"})
    assert f"the login from {path} is wrong" in fetcher.error(app(registry))
    fetcher.log_in(registry.address)
    fetcher.pull(app(registry))


def test_one_anonymous_token_serves_a_public_image(fetcher, stockade, registries):
    registry = registries["token"]
    fetcher.trust()
    stockade.file("home/.docker/config.json", "{ broken")
    registry.tokens.requests.clear()
    fetcher.pull(f"{registry.address}/public/app")
    assert [request.authorization for request in registry.tokens.requests] == [None]
    assert "config.json: line 1 is not valid JSON" in fetcher.error(app(registry))


def test_an_identity_token(fetcher, registries):
    fetcher.trust()
    fetcher.log_in(registries["token"].address, {"identitytoken": REFRESH_TOKEN})
    fetcher.pull(app(registries["token"]))


def test_the_file_that_skopeo_login_writes(fetcher, stockade, registries):
    address = registries["basic"].address
    fetcher.trust()
    login = "skopeo", "login", "--tls-verify=false", "-u", USER, "--password-stdin", address
    stockade.program(*login, input=PASSWORD).ok()
    assert json.loads((stockade.dir / "run/containers/auth.json").read_text())["auths"] == {
        address: {"auth": BASIC}
    }
    fetcher.pull(app(registries["basic"]))


def test_through_a_proxy(fetcher, registries):
    proxy, registry = fetcher.mock(), registries["basic"]
    address = f"{REMOTE_HOST}:{registry.port}"
    fetcher.trust()
    fetcher.log_in(address)
    env = {"HTTPS_PROXY": f"http://me:proxy-secret@{proxy.address}"}
    error = fetcher.error(f"{address}/team/app:1", env=env)
    assert "407" in error
    assert "proxy-secret" not in error
    proxy.tunnel_port = registry.port
    fetcher.pull(f"{address}/team/app:1", env=env)
    seen = {(x.path, x.authorization, x.headers["Proxy-Authorization"]) for x in proxy.requests}
    assert seen == {(address, None, "Basic bWU6cHJveHktc2VjcmV0")}
