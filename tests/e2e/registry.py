"""Debian's docker-registry on loopback: plain, with TLS, with passwords or with tokens.

    with Registry(folder, "token") as registry:
        reference = registry.push(images.busybox_image(folder / "layout").reference, "team/app:1")

All but "plain" speak TLS, with the certificate `registry.certificate`.
"""

import base64
import json
import re
import subprocess
import time
from urllib.parse import parse_qs, urlsplit

from harness import SYSTEM_PATH, wait_until
from mock_registry import Reply, Server

USER, PASSWORD = "tester", "s3cret:pass word"
PASSWORD_BCRYPT = "$2b$04$UiuORjVt8C26Q4YjFFaBDebJAkT3PVH8D.5R.srvFNvMks0PAY2rK"
BASIC = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
REFRESH_TOKEN = "a-refresh/token+"
# stockade does not count this name as loopback, and libcurl resolves it to loopback without DNS.
REMOTE_HOST = "registry.localhost"


def tool(folder, *argv, input=None):
    """Runs a program without the user's settings, logins and proxies, and returns its stdout."""
    env = dict.fromkeys(("HOME", "XDG_RUNTIME_DIR", "TMPDIR"), str(folder)) | {"PATH": SYSTEM_PATH}
    done = subprocess.run(argv, cwd=folder, env=env, input=input, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def make_certificate(folder):
    """Returns FOLDER/cert.pem, which is self-signed. Its key is key.pem."""
    if not (folder / "cert.pem").exists():
        command = f"""openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test-registry
            -addext subjectAltName=IP:127.0.0.1,DNS:{REMOTE_HOST} -keyout key.pem -out cert.pem"""
        tool(folder, *command.split())
    return folder / "cert.pem"


def base64url(data):
    data = data if isinstance(data, bytes) else json.dumps(data).encode()
    return base64.urlsafe_b64encode(data).rstrip(b"=")


class TokenServer(Server):
    """Lets anyone pull below public/, and USER do everything."""

    def answer(self, request):
        query = parse_qs(request.body.decode() or urlsplit(request.path).query)
        sent = request.authorization or query.get("refresh_token", [None])[0]
        if sent not in (None, f"Basic {BASIC}", REFRESH_TOKEN):
            return Reply(401, {"details": "wrong login"})
        scopes = (scope.split(":") for scope in query.get("scope", []))
        access = [
            {"type": kind, "name": name, "actions": actions.split(",") if sent else ["pull"]}
            for kind, name, actions in scopes
            if sent or name.startswith("public/")
        ]
        key = "access_token" if request.body else "token"
        return Reply(200, {key: self._sign({"aud": query["service"][0], "access": access})})

    def _sign(self, claims):
        chain = ["".join(self.certificate.read_text().splitlines()[1:-1])]
        claims |= {"iss": "tests", "exp": int(time.time()) + 3600}
        text = base64url({"typ": "JWT", "alg": "RS256", "x5c": chain}) + b"." + base64url(claims)
        command = "openssl", "dgst", "-sha256", "-sign", "key.pem"
        return (
            text + b"." + base64url(tool(self.certificate.parent, *command, input=text))
        ).decode()


class Registry:
    """`kind` is "plain", "tls", "basic" or "token". Registries in one folder share their images."""

    def __init__(self, folder, kind="plain"):
        self.folder, self.kind = folder, kind
        self.certificate = None if kind == "plain" else make_certificate(folder)
        self.tokens = TokenServer(self.certificate) if kind == "token" else None
        config, log = folder / f"{kind}.yml", folder / f"{kind}.log"
        config.write_text(json.dumps(self._config()))
        with log.open("w") as out:
            command = ["docker-registry", "serve", config]
            self.process = subprocess.Popen(
                command, stdout=out, stderr=out, env={"PATH": SYSTEM_PATH}
            )

        def listening():
            assert self.process.poll() is None, log.read_text()
            return re.search(r"listening on 127\.0\.0\.1:(\d+)", log.read_text())

        self.port = int(wait_until(listening)[1])
        self.address = f"127.0.0.1:{self.port}"

    def _config(self):
        storage = {"filesystem": {"rootdirectory": str(self.folder / "storage")}}
        config = {"version": "0.1", "storage": storage, "http": {"addr": "127.0.0.1:0"}}
        if self.certificate:
            key = self.folder / "key.pem"
            config["http"]["tls"] = {"certificate": str(self.certificate), "key": str(key)}
        if self.kind == "basic":
            passwords = self.folder / "htpasswd"
            passwords.write_text(f"{USER}:{PASSWORD_BCRYPT}\n")
            config["auth"] = {"htpasswd": {"realm": "tests", "path": str(passwords)}}
        if self.tokens:
            names = {"realm": f"{self.tokens.url}/token", "service": "registry", "issuer": "tests"}
            config["auth"] = {"token": names | {"rootcertbundle": str(self.certificate)}}
        return config

    def push(self, source, name, *options):
        """Copies an image with skopeo, and returns its reference here."""
        reference = f"{self.address}/{name}"
        login = "--dest-tls-verify=false", "--dest-creds", f"{USER}:{PASSWORD}"
        skopeo = "skopeo", "--insecure-policy", "--registries.d", self.folder / "registries.d"
        tool(self.folder, *skopeo, "copy", "-q", *login, *options, source, f"docker://{reference}")
        return reference

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        if self.tokens:
            self.tokens.close()
