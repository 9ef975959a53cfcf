"""Hosts with tunnel modules, as under Calico or WSL. These load modules, so only in the VM."""

import socket
import subprocess

import pytest
from harness import PATIENCE, python


@pytest.fixture
def tunnels():
    """With these, every new network namespace starts with tunl0 and sit0."""
    subprocess.run(["modprobe", "--all", "ipip", "sit"], check=True)
    yield
    subprocess.run(["modprobe", "--remove", "ipip", "sit"], check=True)


def test_an_allowed_host_answers(stockade, tunnels):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        options = "--allow", f"service.test:{port}", "--add-host", "service.test=127.0.0.1"
        code = f"""
            import socket
            print(*(name for _, name in socket.if_nameindex()), flush=True)
            print(socket.create_connection(("service.test", {port})).makefile().read(), end="")
        """
        jail = stockade.spawn("run", *options, "--", *python(code))
        assert {"tunl0", "sit0"} <= set(jail.read_line().split())
        server.settimeout(PATIENCE)
        with server.accept()[0] as connection:
            connection.sendall(b"hello\n")
        assert jail.finish().ok() == "hello\n"
