"""Where a pull finds a login, and where it may send one."""

import json
import ssl

import pytest
from fetching import make_fetcher, make_registry_folder  # noqa: F401
from harness import SYSTEM_PATH
from mock_registry import Reply, redirect
from registry import BASIC, PASSWORD, REFRESH_TOKEN, REMOTE_HOST, USER
from unpacking import make_unpacker  # noqa: F401

pytestmark = pytest.mark.only("ordinary")
WRONG = {"username": USER, "password": "wrong"}


def challenge(text):
    return Reply(401, headers={"WWW-Authenticate": text})


def ask_password(request, _=None):
    return None if request.authorization == f"Basic {BASIC}" else challenge('Basic realm="x"')


def ask_token(realm, rest=""):
    def fault(request, _):
        if request.authorization != "Bearer good":
            return challenge(f'Bearer realm="{realm}"{rest}')
        return None

    return fault


def give(body):
    return lambda *_: Reply(200, body)


@pytest.mark.parametrize(
    ("right", "wrong", "env"),
    [
        ("home/.docker/config.json", None, {}),
        ("home/.config/containers/auth.json", "home/.docker/config.json", {}),
        ("run/containers/auth.json", "home/.config/containers/auth.json", {}),
        ("xdg/containers/auth.json", "home/.docker/config.json", {"XDG_CONFIG_HOME": "xdg"}),
        ("docker/config.json", "run/containers/auth.json", {"DOCKER_CONFIG": "docker"}),
        ("a.json", "d/config.json", {"REGISTRY_AUTH_FILE": "a.json", "DOCKER_CONFIG": "d"}),
    ],
)
def test_the_order_of_auth_files(fetcher, right, wrong, env):
    mock = fetcher.mock(ask_password)
    fetcher.log_in(mock.address, path=right)
    if wrong:
        fetcher.log_in(mock.address, WRONG, wrong)
    fetcher.pull(mock.reference, env=env)


def test_which_keys_match(fetcher, stockade):
    mock = fetcher.mock(ask_password)
    for key in "127.0.0.1", f"{mock.address}0", f"{mock.address}/te", f"{mock.address}/other":
        fetcher.log_in(key)
        assert "asks for a password" in fetcher.error(mock.reference)
    assert {request.authorization for request in mock.requests} == {None}
    fetcher.log_in(f"https://{mock.address}/v1/")
    fetcher.pull(mock.reference)
    entries = {mock.address: WRONG, f"{mock.address}/team": {"auth": BASIC}}
    stockade.file("home/.docker/config.json", json.dumps({"auths": entries}))
    fetcher.pull(mock.reference)


def install_helper(stockade, config, script):
    stockade.file("bin/docker-credential-vault", f"#!/bin/sh\n{script}", 0o755)
    stockade.file("home/.docker/config.json", json.dumps(config))
    stockade.env["PATH"] = f"{stockade.dir}/bin:{SYSTEM_PATH}"


@pytest.mark.parametrize("key", ["credsStore", "credHelpers"])
def test_a_credential_helper(fetcher, stockade, key):
    mock = fetcher.mock(ask_password)
    answer = json.dumps({"Username": USER, "Secret": PASSWORD})
    config = {key: "vault" if key == "credsStore" else {mock.address: "vault"}}
    config["auths"] = {mock.address: {}}
    install_helper(stockade, config, f"echo $1 $(cat) >>asked; echo '{answer}'")
    fetcher.pull(fetcher.mock().reference)  # which wants no login
    fetcher.pull(mock.reference)
    assert (stockade.dir / "asked").read_text() == f"get {mock.address}\n"


@pytest.mark.parametrize(
    ("name", "script", "message"),
    [
        ("vault", f"echo '{PASSWORD}'; echo '{PASSWORD}' >&2; exit 1", "vault failed"),
        ("vault", f"echo '{PASSWORD}'", "vault failed"),
        ("vault", "yes", "cannot read the answer"),
        ("vault", "echo credentials not found in native keychain; exit 1", "docker login"),
        ("absent", "", "cannot run docker-credential-absent"),
        ("../vault", "", "cannot have a slash"),
    ],
    ids=["fails", "no JSON", "endless", "no login", "absent", "path"],
)
def test_a_credential_helper_without_an_answer(fetcher, stockade, name, script, message):
    install_helper(stockade, {"credsStore": name}, script)
    assert message in fetcher.error(fetcher.mock(ask_password).reference)


def test_a_redirect_keeps_the_login_only_on_the_same_server(fetcher):
    storage = fetcher.mock()

    def fault(request, _):
        if request.path.startswith("/moved") and "/blobs/" in request.path:
            return ask_password(request) or redirect(storage.url + request.path)
        moved = None if request.path.startswith("/moved") else redirect(f"/moved{request.path}")
        return ask_password(request) or moved

    mock = fetcher.mock(fault)
    fetcher.log_in(mock.address)
    fetcher.pull(mock.reference)
    assert [request.authorization for request in storage.requests] == [None] * 3


def test_another_servers_challenge_is_not_answered(fetcher):
    tokens = fetcher.mock(give({"token": "good"}))
    storage = fetcher.mock(ask_token(tokens.url))
    mock = fetcher.mock(lambda request, _: redirect(f"{storage.url}/x?signature=private"))
    fetcher.log_in(mock.address)
    error = fetcher.error(mock.reference)
    assert "answered 401" in error
    assert "private" not in error
    assert tokens.requests == []


@pytest.mark.parametrize("entry", [{"auth": BASIC}, {"identitytoken": REFRESH_TOKEN}])
def test_a_token_server_cannot_pass_the_login_on(fetcher, entry):
    other = fetcher.mock(give({}))
    mock = fetcher.mock(ask_token(fetcher.mock(lambda *_: redirect(other.url)).url))
    fetcher.log_in(mock.address, entry)
    assert "cannot get a token" in fetcher.error(mock.reference)
    assert not [request for request in other.requests if request.authorization or request.body]


@pytest.mark.parametrize("way", ["realm", "redirect"])
def test_a_remote_registry_cannot_lead_to_plain_http(fetcher, way):
    plain = fetcher.mock()
    fault = ask_token(plain.url) if way == "realm" else lambda *_: redirect(plain.url)
    address = f"{REMOTE_HOST}:{fetcher.mock(fault, tls=True).port}"
    fetcher.trust()
    fetcher.log_in(address)
    assert "needs --plain-http" in fetcher.error(f"{address}/app")
    assert plain.requests == []


@pytest.mark.parametrize("secret", [PASSWORD, BASIC])
def test_an_error_that_repeats_the_login_is_not_shown(fetcher, secret):
    refusal = Reply(403, {"errors": [{"message": f"denied: {secret}"}]})
    mock = fetcher.mock(lambda request, _: ask_password(request) or refusal)
    fetcher.log_in(mock.address)
    assert "answered 403;" in fetcher.error(mock.reference)


def test_the_parameters_of_a_challenge(fetcher):
    tokens = fetcher.mock(give({"access_token": "good"}))
    rest = r', Service = "a \"b\",c",scope="x:y:pull z", Basic realm="other"'
    fetcher.pull(fetcher.mock(ask_token(f"{tokens.url}/t?k=v", rest)).reference)
    [request] = tokens.requests
    assert request.path == "/t?k=v&service=a%20%22b%22%2Cc&scope=x%3Ay%3Apull&scope=z"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"token": "good\r\nX-Other: 1"}, "no valid token"),
        ({"token": "x" * 70_000}, "no valid token"),
        (b"<html>", "no valid token"),
        (b" " * (5 << 20), "larger than 4 MiB"),
        ({"token": "bad"}, "answered 401"),
    ],
    ids=["line break", "long", "no JSON", "huge", "rejected"],
)
def test_a_bad_token(fetcher, body, message):
    tokens = fetcher.mock(give(body))
    assert message in fetcher.error(fetcher.mock(ask_token(tokens.url)).reference)
    assert len(tokens.requests) == 1


def test_an_expired_token_is_renewed_once_for_all_downloads(fetcher):
    tokens = fetcher.mock(lambda *_: Reply(200, {"token": f"t{len(tokens.requests)}"}))
    layers = [layer["digest"] for layer in fetcher.image.manifest["layers"]]

    def fault(request, _):
        valid = "Bearer t2" if request.path.endswith(tuple(layers)) else "Bearer t1"
        return None if request.authorization == valid else challenge(f"Bearer realm={tokens.url}")

    fetcher.pull(fetcher.mock(fault).reference)
    assert len(tokens.requests) == 2


def test_a_client_certificate(fetcher, stockade):
    mock = fetcher.mock(tls=True)
    mock.tls.verify_mode = ssl.CERT_REQUIRED
    mock.tls.load_verify_locations(fetcher.certificate)
    folder = f"home/.config/containers/certs.d/{mock.address}"
    stockade.file(f"{folder}/ca.crt", fetcher.certificate.read_text())
    stockade.file(f"{folder}/me.cert", fetcher.certificate.read_text())
    assert "me.key" in fetcher.error(mock.reference)
    stockade.file(f"{folder}/me.key", fetcher.certificate.with_name("key.pem").read_text())
    fetcher.pull(mock.reference)
