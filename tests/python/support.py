"""What several test files need."""

import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from stockade import Jail

REPOSITORY = Path(__file__).resolve().parents[2]
WORKSPACE = "/mnt/user-data/workspace"
# Seconds before a wait counts as a hang. Only a failing test waits this long.
PATIENCE = float(os.environ.get("STOCKADE_TEST_PATIENCE", "180"))


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def state_of(name):
    return next((info.state for info in Jail.list() if info.name == name), "missing")


def runs(jail, program):
    return program in jail.exec("cat /proc/[0-9]*/comm").stdout.split()


def avoid_the_socket(monkeypatch):
    def use(*_):
        yield from ()

    monkeypatch.setattr("stockade._link.Link.use", use)


def forbid_the_program(monkeypatch):
    def start(call, *_):
        raise AssertionError(f"it ran {call.argv()}")

    monkeypatch.setattr("stockade._cli.Call.start", start)


def python(code, **options):
    """Starts another Python that has the package."""
    env = os.environ | {"PYTHONPATH": str(REPOSITORY / "python")}
    argv = [sys.executable, "-B", "-c", code]
    return subprocess.Popen(argv, env=env, stdout=subprocess.PIPE, text=True, **options)


def make_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


class Greeter(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"hello from the host")

    def log_message(self, *_):
        pass


@contextmanager
def loopback_server():
    """Yields the port of a web server on the host's loopback."""
    with HTTPServer(("127.0.0.1", 0), Greeter) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def fetch(url):
    """A shell command that prints a page."""
    return f"python3 -c 'import urllib.request as u; print(u.urlopen(\"{url}\").read().decode())'"
