"""Both ends of bench_network.py's stream, and the four ways between them.

usage: network_peer.py compare STOCKADE PORT ROUNDS     in a new network namespace
       network_peer.py client LABEL HOST PORT
"""

import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress

CHUNK = 1 << 20
SECONDS = 0.7  # for each direction
UNPRIVILEGED = ["setpriv", "--inh-caps=-all", "--ambient-caps=-all", "--"]
SERVER = "203.0.113.1"


def send(connection):
    data, end = bytes(CHUNK), time.monotonic() + SECONDS
    while time.monotonic() < end:
        connection.sendall(data)
    connection.shutdown(socket.SHUT_WR)


def receive(connection):
    space, total = bytearray(CHUNK), 0
    while got := connection.recv_into(space):
        total += got
    return total


def serve(listener):
    while True:
        with listener.accept()[0] as connection, suppress(ConnectionError):
            if connection.recv(1) == b"\1":
                send(connection)
            else:
                connection.sendall(b"%d" % receive(connection))


def client(label, host, port):
    for direction in ("download", "upload"):
        with socket.create_connection((host, int(port)), timeout=30) as connection:
            connection.settimeout(None)
            start = time.monotonic()
            connection.sendall(b"\1" if direction == "download" else b"\2")
            if direction == "download":
                total = receive(connection)
            else:
                send(connection)
                total = int(connection.recv(32))
            print(label, direction, total * 8 / 1e9 / (time.monotonic() - start))


def through(helper, argv):
    """Runs argv in a new network namespace once helper(pid) has given that a route."""
    wait = 'echo; timeout 20 sh -c "until ip route | grep -q default; do sleep 0.05; done"'
    with subprocess.Popen(
        ["unshare", "--map-root-user", "--net", "sh", "-ec", f'{wait}; exec "$@"', "sh", *argv],
        stdout=subprocess.PIPE,
        bufsize=0,
    ) as inner:
        inner.stdout.readline()
        with subprocess.Popen(
            helper(str(inner.pid)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        ) as outer:
            os.write(1, inner.stdout.read())
            outer.kill()
            if inner.wait():
                sys.exit(f"{outer.args[0]} failed: {outer.stderr.read().decode()}")


def slirp4netns(pid):
    return ["slirp4netns", "--configure", "--mtu=65520", pid, "tap0"]


def pasta(pid):
    no_forwarding = [word for option in "tuTU" for word in (f"-{option}", "none")]
    return ["pasta", "--foreground", "--config-net", "-4", "--mtu", "65520", *no_forwarding, pid]


def compare(stockade, port, rounds):
    # pasta copies an interface with a default route. This one leads nowhere.
    setup = f"""
        link set lo up
        address add {SERVER}/32 dev lo
        link add name out type veth peer name nowhere
        link set out up
        link set nowhere up
        address add 192.0.2.2/24 dev out
        route add default via 192.0.2.1
    """
    subprocess.run(["ip", "-batch", "-"], input=setup, text=True, check=True)
    listener = socket.create_server(("", int(port)))
    threading.Thread(target=serve, args=(listener,), daemon=True).start()
    me = [sys.executable, __file__, "client"]
    jail = [*UNPRIVILEGED, stockade, "run", "--ro", __file__, "--allow", f"server.test:{port}"]
    jail += ["--add-host", f"server.test={SERVER}", "--"]
    for _ in range(int(rounds)):
        subprocess.run([*me, "direct", SERVER, port], check=True)
        subprocess.run([*jail, *me, "stockade", "server.test", port], check=True)
        for helper in (slirp4netns, pasta):
            through(helper, [*me, helper.__name__, SERVER, port])


if __name__ == "__main__":
    {"compare": compare, "client": client}[sys.argv[1]](*sys.argv[2:])
