"""Mode FILTERED, publish and host entries, on a host and an internet made of namespaces."""

import hashlib
import json
import os
import signal
import subprocess
import textwrap
import zipfile
from pathlib import Path

import pytest
from harness import Stockade, descendants, is_alive, proc_text, python, status_of, wait_until

PRELUDE = """
import socket, ssl, struct, threading, time
def connect(host, port):
    return socket.create_connection((host, port), timeout=60)
def rest(connection):
    return b"".join(iter(lambda: connection.recv(1 << 16), b""))
def exchange(host, port, *parts):
    "All that comes back for the parts, each sent on its own; or None after a refusal."
    try:
        with connect(host, port) as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for part in parts:
                connection.sendall(part)
                time.sleep(0.02 * (len(parts) > 1))
            connection.shutdown(socket.SHUT_WR)
            return rest(connection)
    except TimeoutError:
        raise
    except OSError:
        return None
def where(host, port=80):
    "The address at which a web server was reached."
    reply = exchange(host, port, b"GET /where HTTP/1.0\\r\\n\\r\\n")
    return reply and reply.split(b"\\r\\n\\r\\n")[1].decode()
def hello(name):
    out = ssl.MemoryBIO()
    client = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(ssl.MemoryBIO(), out, False, name)
    try:
        client.do_handshake()
    except ssl.SSLWantReadError:
        return out.read()
"""


def allow(*rules):
    return [word for rule in rules for word in ("--allow", rule)]


def denied(result):
    return [(entry["host"], entry["port"]) for entry in result["denied"]]


def program(code):
    return python(PRELUDE + textwrap.dedent(code))


class World:
    """The namespaces of network_world.py, in which each method here starts stockade."""

    def __init__(self, owner, certificate):
        self.owner = owner
        for name in ("cert.pem", "key.pem"):
            owner.file(name, (certificate / name).read_text())
        owner.file("world.py", Path(__file__).with_name("network_world.py").read_text())
        owner.file("site/page", "a page\n")
        as_user = ["--map-root-user"] if owner.user.uid else []
        self.via = []
        self.move_into("unshare", "--mount", "--net", *as_user, "python3", "world.py", owner.marker)
        if as_user:
            ids = (f"--map-user={owner.user.uid}", f"--map-group={owner.user.gid}")
            self.move_into("unshare", *ids, "sh", "-c", "echo ready; read line")

    def move_into(self, *argv):
        """Adds to `via` the namespaces of a process that holds them."""
        process = self.owner.spawn_program(*argv, via=self.via)
        assert process.read_line() == "ready"
        spaces = [] if self.via else ["--mount", "--net", f"--wd={self.owner.dir}"]
        if self.owner.user.uid:
            spaces += ["--user", "--preserve-credentials"]
        self.via += ["nsenter", f"--target={process.pid}", *spaces]

    def log(self):
        return (self.owner.dir / "world.log").read_text().splitlines()

    def spawn(self, *args, **options):
        return self.owner.spawn(*args, via=self.via, **options)

    def run(self, *args):
        """The result of a command that has to succeed."""
        outcome = self.spawn("run", "--json", *args).finish()
        result = outcome.json()
        assert outcome.status == 0, f"{result['stderr']}\n{result}"
        assert not [text for text in result["warnings"] if "gateway" in text]
        return result

    def python(self, code, *args):
        return self.run(*args, "--", *program(code))

    def sh(self, script, *args):
        return self.run(*args, "--", "sh", "-ec", script)


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificate")
    command = """openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2
        -subj /CN=a.test -addext subjectAltName=DNS:a.test,DNS:b.test
        -keyout key.pem -out cert.pem"""
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def worlds():
    made = {}
    yield made
    for each in made.values():
        each.owner.close()


@pytest.fixture
def world(worlds, stage, user, certificate):
    if user not in worlds:
        worlds[user] = World(Stockade(stage, user), certificate)
    os.truncate(worlds[user].owner.dir / "world.log", 0)
    return worlds[user]


def gateway_of(process):
    (pid,) = [x for x in descendants(process.pid) if status_of(x).get("Name") == "stockade-net"]
    return pid


# Real clients


def test_curl_python_and_node_need_no_setting(world):
    script = """
        curl -sS http://a.test/page
        curl -sS --cacert $CERT https://a.test/page
        SSL_CERT_FILE=$CERT python3 -c 'import urllib.request as r
print(r.urlopen("https://a.test/page").read().decode(), end="")'
        NODE_EXTRA_CA_CERTS=$CERT node --no-warnings -e \
            'fetch("https://a.test/page").then(r => r.text()).then(t => process.stdout.write(t))'
        ! curl -s --cacert $CERT https://b.test/page
    """
    cert = world.owner.dir / "cert.pem"
    result = world.sh(script, *allow("a.test"), "--ro", cert, "-e", f"CERT={cert}")
    assert (result["stdout"], denied(result)) == ("a page\n" * 4, [("b.test", None)])


@pytest.mark.only("ordinary")
def test_git_and_pip(world):
    script = """
        git init -q source && echo cloned > source/file && git -C source add file
        git -C source -c user.name=a -c user.email=a@example.com commit -qm first
        git clone -q --bare source site/repo.git && git -C site/repo.git update-server-info
    """
    world.owner.program("sh", "-ec", script).ok()
    with zipfile.ZipFile(
        world.owner.file("site/simple/tiny/tiny-1-py3-none-any.whl"), "w"
    ) as wheel:
        wheel.writestr("tiny.py", "print('installed')")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    script = """
        GIT_SSL_CAINFO=$CERT git clone -q https://a.test/repo.git && cat repo/file
        PIP_CONFIG_FILE=/dev/null python3 $(ls /usr/share/python-wheels/pip-*.whl)/pip -q install \
            --disable-pip-version-check --cert $CERT -i https://a.test/simple --target lib tiny
        PYTHONPATH=lib python3 -m tiny
    """
    cert = world.owner.dir / "cert.pem"
    result = world.sh(script, *allow("a.test"), "--ro", cert, "-e", f"CERT={cert}")
    assert (result["stdout"], denied(result)) == ("cloned\ninstalled\n", [])


# Rules


def test_names_match_on_whole_labels_and_others_are_never_asked_for(world):
    code = """
        for name in ("a.test", "A.Test.", "x.wild.test", "y.x.wild.test"):
            assert where(name) == "203.0.113.7", name
        for name in ("xa.test", "x.a.test", "wild.test", "no.wild.test"):
            try:
                socket.gethostbyname(name)
            except socket.gaierror as error:
                print(error.errno == socket.EAI_NONAME)
    """
    result = world.python(code, *allow("A.test.", "*.wild.test"), "--deny", "no.wild.test")
    assert result["stdout"] == "True\n" * 4
    assert denied(result) == [
        (x, None) for x in ("xa.test", "x.a.test", "wild.test", "no.wild.test")
    ]
    asked = {line.split()[1] for line in world.log() if line.startswith("query")}
    assert asked == {"a.test", "x.wild.test", "y.x.wild.test"}


def test_filtered_without_a_rule_allows_nothing(world):
    code = "assert not any(map(where, ('a.test', '203.0.113.7', '2001:db8::7')))"
    result = world.python(code, "--net", "filtered")
    assert denied(result) == [("a.test", None), ("203.0.113.7", 80), ("2001:db8::7", 80)]
    assert world.log() == []


def test_a_rule_covers_its_own_ports(world):
    code = """
        assert where("a.test") and where("b.test", 8080)
        assert not where("a.test", 8080) and not where("b.test")
        assert attempt(connect, "a.test", 7) == "ECONNREFUSED"
    """
    result = world.python(code, *allow("a.test", "b.test:8080"))
    assert denied(result) == [("a.test", 8080), ("b.test", 80), ("a.test", 7)]


def test_addresses_and_ranges(world):
    code = """
        for address in ("203.0.113.7", "203.0.113.130", "2001:db8::7"):
            assert where(address) == address
        assert where("::ffff:203.0.113.7") == "203.0.113.7"
        assert not any(map(where, ("203.0.113.8", "203.0.113.131", "2001:db8::1:7")))
    """
    rules = allow("203.0.113.7", "203.0.113.128/25", "[2001:db8::/112]:80")
    result = world.python(code, *rules, "--deny", "203.0.113.131")
    assert denied(result) == [("203.0.113.8", 80), ("203.0.113.131", 80), ("2001:db8::1:7", 80)]


def test_names_resolve_as_on_the_host(world):
    code = """
        print(*map(where, ("six.test", "second.test", "listed.test", "comment.test")))
        print(socket.getaddrinfo("both.test", 80, type=socket.SOCK_STREAM)[0][4][0][:7])
        assert not where("missing.test")
    """
    result = world.python(code, *allow("*"))
    assert result["stdout"] == "2001:db8::7 203.0.113.7 203.0.113.20 203.0.113.7\n198.19.\n"
    assert denied(result) == []
    assert not [line for line in world.log() if "corp.test" in line]


def test_any_host_is_not_the_host_itself(world):
    hosts = ["loopback.test", "mapped.test", "own.test", "own6.test", "192.0.2.2", "2001:db8:1::2"]
    code = f"""
        assert not any(map(where, {hosts}))
        assert where("mixed.test") == where("203.0.113.7") == "203.0.113.7"
    """
    result = world.python(code, *allow("*", "0.0.0.0/0", "192.0.2.0/24"))
    assert denied(result) == [(host, 80) for host in hosts]


def test_a_rule_or_an_entry_can_name_the_host(world):
    code = "print(*map(where, ('loopback.test', 'own.test', 'fixed.test', 'unlisted.test')))"
    rules = allow("loopback.test", "127.0.0.1", "own.test", "192.0.2.2", "fixed.test")
    entries = ("--add-host", "fixed.test=::1", "--add-host", "unlisted.test=127.0.0.1")
    result = world.python(code, *rules, *entries)
    assert result["stdout"] == "127.0.0.1 192.0.2.2 ::1 None\n"
    assert denied(result) == [("unlisted.test", None)]


def test_denying_an_address_covers_the_names_that_resolve_to_it(world):
    code = "assert where('a.test') and not where('other.test') and not where('fixed.test')"
    options = ("--deny", "203.0.113.8", "--add-host", "fixed.test=203.0.113.8")
    assert denied(world.python(code, *allow("*"), *options)) == [
        ("other.test", 80),
        ("fixed.test", 80),
    ]


def test_dns_over_tcp_other_types_and_other_udp(world):
    code = r"""
        def query(name, kind):
            return struct.pack("!6H", 7, 0x100, 1, 0, 0, 0) + name + struct.pack("!BHH", 0, kind, 1)
        def outcome(reply):
            return reply[3] & 15, reply[7]
        server = open("/etc/resolv.conf").read().split()[1]
        queries = query(b"\1a\4test", 1), query(b"\1b\4test", 1), query(b"\1x\1a\4test", 16)
        framed = b"".join(struct.pack("!H", len(each)) + each for each in queries)
        replies = exchange(server, 53, framed[:1], framed[1:9], framed[9:])
        while replies:
            print(*outcome(replies[2:]))
            replies = replies[2 + replies[1]:]
        for address in [("a.test", 443), ("203.0.113.7", 53)] * 8:
            udp = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
            udp.settimeout(60)
            udp.connect(address)
            udp.send(queries[0])
            assert attempt(udp.recv, 1) == "ECONNREFUSED"
    """
    result = world.python(code, *allow("a.test", "*.a.test"))
    assert result["stdout"] == "0 1\n3 0\n0 0\n"
    assert set(world.log()) == {"query a.test"}


@pytest.mark.only("ordinary")
def test_more_names_than_the_table_holds(world):
    code = """
        kept, first = socket.gethostbyname("kept.test"), socket.gethostbyname("first.test")
        for i in range(4200):
            assert socket.gethostbyname(f"n{i}.test") not in (kept, first)
            assert i % 1000 or where(kept)
        assert where(kept) and not where(first) and where("first.test") == "203.0.113.20"
    """
    world.python(code, *allow("*"))


# The start of a connection


def test_the_tls_server_name_has_to_be_allowed(world):
    code = r"""
        def in_records(data):
            body = data[5:]
            parts = [body[i : i + 100] for i in range(0, len(body), 100)]
            return b"".join(data[:3] + struct.pack("!H", len(part)) + part for part in parts)
        good = in_records(hello("b.test"))
        assert exchange("a.test", 7, good[:3], good[3:150], good[150:]) == good
        assert exchange("a.test", 7, hello("whole.test")) is None
        bad = in_records(hello("pieces.test"))
        assert exchange("a.test", 7, bad[:3], bad[3:150], bad[150:]) is None
        assert exchange("203.0.113.7", 7, hello("literal.test")) is None
        late = connect("a.test", 25)
        assert late.recv(100) == b"220 hello\r\n"
        late.sendall(hello("late.test"))
        assert attempt(late.recv, 1) == "ECONNRESET"
        assert exchange("a.test", 7, good[:-1]) is None
    """
    result = world.python(code, *allow("a.test:7", "b.test:7", "a.test:25", "203.0.113.7:7"))
    names = [("whole.test", 7), ("pieces.test", 7), ("literal.test", 7), ("late.test", 25)]
    assert denied(result) == [*names, ("a.test", 7)]


def test_the_http_host_has_to_be_allowed(world):
    code = r"""
        def get(*parts):
            return exchange("a.test", 80, *parts)
        assert get(b"GE", b"T /page HTTP/1.1\r\nHo", b"st: A.test:80\r\n\r\n").endswith(b"a page\n")
        address = socket.gethostbyname("a.test").encode()
        assert get(b"GET /page HTTP/1.1\r\nHost: %b\r\n\r\n" % address)
        assert not get(b"GET /bad HTTP/1.1\r\nHost: header.test\r\n\r\n")
        assert not get(b"GET /bad HT", b"TP/1.1\r\n", b"host:pieces.test\r\n", b"\r\n")
        assert not get(b"GET http://target.test/bad HTTP/1.1\r\nHost: a.test\r\n\r\n")
        assert not get(b"GET /bad HTTP/1.1\r\nHost: 203.0.113.8\r\n\r\n")
        assert not get(b"GET /bad HTTP/1.1\r\nHost: a.test\r\nHost: twice.test\r\n\r\n")
        assert not get(b"GET http://unended.test/bad HTTP/1.0")
        assert not get(b"GET http://unended.test/bad")
        preface = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
        assert exchange("a.test", 443, preface) is None
        assert exchange("a.test", 7, preface) == preface
    """
    result = world.python(code, *allow("a.test", "a.test:7"))
    hosts = ["header.test", "pieces.test", "target.test", "203.0.113.8", "a.test"]
    assert denied(result) == [*((host, 80) for host in hosts), ("a.test", 443)]
    assert not [line for line in world.log() if "/bad" in line]


def test_other_protocols_are_not_held_up(world):
    code = r"""
        for first in (b"ping", b"GET key\r\n", b"\x16", b"SSH-2.0-x y\r\n", b"x" * 100000):
            connection = connect("a.test", 25)
            assert connection.recv(100) == b"220 hello\r\n"
            connection.sendall(first)
            assert connection.makefile("rb").read(len(first)) == first
    """
    assert denied(world.python(code, *allow("a.test:25"))) == []


# Carrying bytes


def test_half_close_with_a_slow_server(world):
    code = """
        import hashlib
        data = bytes(1) + os.urandom(24 << 20)
        assert exchange("a.test", 9, data).decode() == hashlib.sha256(data).hexdigest()
        assert exchange("a.test", 9).decode() == hashlib.sha256().hexdigest()
    """
    world.python(code, *allow("a.test:9"))


@pytest.mark.only("ordinary")
def test_more_slow_readers_than_pipes_hold_nobody_up(world):
    code = """
        stalled = [connect("a.test", 19) for _ in range(40)]
        for connection in stalled:
            connection.recv(1, socket.MSG_PEEK)
        time.sleep(0.5)
        for connection in (connect("a.test", 19), stalled[0], stalled[-1]):
            assert rest(connection) == bytes(range(256)) * 65536
    """
    world.python(code, *allow("a.test:19"))


def test_resets_go_both_ways(world):
    code = r"""
        connection = connect("a.test", 13)
        connection.sendall(b"\0")
        assert connection.recv(100) == b"last words"
        assert attempt(connection.recv, 1) == "ECONNRESET"
        assert attempt(lambda: connect("a.test", 1).recv(1)) == "ECONNRESET"  # nothing listens
        connection = connect("a.test", 9)
        connection.sendall(b"\0")
        time.sleep(0.3)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        connection.close()
    """
    assert denied(world.python(code, *allow("a.test:13", "a.test:9", "a.test:1"))) == []
    wait_until(lambda: "reset" in world.log())


@pytest.mark.only("ordinary")
def test_a_reset_waits_for_a_slow_reader_but_not_for_a_writer(world):
    code = r"""
        reader, writer = socket.socket(), socket.socket()
        for connection in (reader, writer):
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            connection.settimeout(60)
            connection.connect(("a.test", 13))
            connection.sendall(b"\1")
            connection.recv(1, socket.MSG_PEEK)
        time.sleep(0.5)
        assert attempt(writer.sendall, bytes(64 << 20)) in ("ECONNRESET", "EPIPE")
        time.sleep(0.5)
        assert reader.makefile("rb").read(50000) == b"last words" * 5000
        assert attempt(reader.recv, 1) == "ECONNRESET"
    """
    world.python(code, *allow("a.test:13"))


@pytest.mark.only("ordinary")
def test_an_idle_connection_is_probed_within_a_minute(world):
    code = "c = connect('a.test', 25); c.recv(99); print(flush=True); sys.stdin.read()"
    process = world.spawn("run", *allow("a.test:25"), "--", *program(code))
    process.read_line()
    rows = [line.split() for line in proc_text(gateway_of(process), "net/tcp").splitlines()]
    (timer,) = [row[5] for row in rows if row[2].endswith(":0019") and row[3] == "01"]
    kind, ticks = (int(part, 16) for part in timer.split(":"))
    assert kind == 2
    assert ticks <= 60 * os.sysconf("SC_CLK_TCK")
    process.finish().ok()


def test_urgent_data_does_not_stall_a_connection(world):
    code = r"""
        connection = connect("a.test", 7)
        connection.sendall(b"\0")
        assert connection.recv(1) == b"\0"
        connection.send(b"one!", socket.MSG_OOB)
        connection.sendall(b"two")
        connection.shutdown(socket.SHUT_WR)
        assert rest(connection) == b"onetwo"
    """
    world.python(code, *allow("a.test:7"))


def test_what_was_sent_just_before_the_exit_arrives(world):
    world.python("connect('a.test', 9).sendall(bytes(3 << 20)); os._exit(0)", *allow("a.test:9"))
    ending = wait_until(lambda: [line for line in world.log() if not line.startswith("query")])
    assert ending == [f"upload {hashlib.sha256(bytes(3 << 20)).hexdigest()}"]


MANY = """
    import resource
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
    address = socket.gethostbyname("a.test")
"""


def test_a_thousand_connections_at_once(world):
    code = r"""
    connections = [connect(address, 7) for _ in range(1000)]
    for i, connection in enumerate(connections):
        connection.sendall(b"%d\n" % i)
    for i, connection in enumerate(connections):
        assert connection.makefile("rb").readline() == b"%d\n" % i
    """
    world.python(MANY + code, *allow("a.test:7"))


@pytest.mark.only("ordinary")
def test_connections_past_the_limit_are_reset(world):
    code = r"""
    held = [connect(address, 7)]
    held[0].sendall(b"\0")
    assert held[0].recv(1) == b"\0"
    held += [connect(address, 11) for _ in range(2047)]
    assert attempt(lambda: connect(address, 11).recv(1)) == "ECONNRESET"
    held[-1].setblocking(False)
    assert attempt(held[-1].recv, 1) == "EAGAIN"
    held[0].shutdown(socket.SHUT_WR)
    assert rest(held[0]) == b"" and exchange(address, 7, b"\0") == b"\0"
    """
    world.python(MANY + code, *allow("a.test:7", "a.test:11"))


def test_a_server_in_the_jail_can_listen_on_an_allowed_port(world):
    code = """
        server = socket.create_server(("", 80))
        assert where("a.test") == "203.0.113.7"
        connect("127.0.0.1", 80).sendall(b"inside")
        assert server.accept()[0].recv(9) == b"inside"
    """
    world.python(code, *allow("a.test"))


# Reports


def test_a_refusal_that_the_command_did_not_wait_for_is_reported(world):
    code = """
        connection = socket.socket()
        connection.connect(("203.0.113.7", 80))
        print(flush=True)
        sys.stdin.readline()
        socket.socket().connect_ex(("203.0.113.8", 81))
    """
    with open(world.owner.dir / "result", "w+") as result:
        fd = result.fileno()
        options = ("--result-fd", fd, *allow("203.0.113.7"))
        process = world.spawn("run", *options, "--", *program(code), pass_fds=[fd])
        process.read_line()
        gateway = gateway_of(process)
        command = descendants(process.pid)[-1]
        os.kill(gateway, signal.SIGSTOP)
        process.stdin.write(b"\n")
        wait_until(lambda: not is_alive(command))
        os.kill(gateway, signal.SIGCONT)
        process.finish().ok()
        result.seek(0)
        assert '"denied": [{"host": "203.0.113.8", "port": 81}]' in result.read()


def test_denied_is_bounded_and_has_no_repeats(world):
    result = world.python("for i in range(400): where(f'n{i // 2}.test')", "--net", "filtered")
    assert denied(result) == [(f"n{i}.test", None) for i in range(100)]
    assert [text for text in result["warnings"] if "more destinations" in text]


def test_a_terminal_is_told_which_options_would_help(world):
    code = "where('b.test'), where('a.test', 81), where('own.test'), where('2001:db8::7')"
    command = ["run", *allow("a.test", "own.test"), "--", *program(code)]
    assert world.spawn(*command).finish().ok() == ""
    ours, theirs = os.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as terminal:
        world.spawn(*command, stderr=terminal).finish().ok()
        assert screen.readline().decode().strip() == (
            "stockade: the network policy refused b.test, a.test:81, own.test:80, "
            "[2001:db8::7]:80; to allow, add --allow b.test --allow a.test:81 "
            "--allow 192.0.2.2:80 --allow '[2001:db8::7]:80' "
            "(NAME:PORT for a port other than 80 and 443)"
        )


def test_a_named_jail_tells_each_command_and_its_log(world):
    def stockade(*args):
        return world.spawn(*args).finish().ok()

    def refused(code):
        result = json.loads(stockade("exec", "box", "--json", "--", *program(code)))
        assert result["exit_code"] == 0
        return denied(result)

    proxy = 'network { upstream_proxy: "me:hunter2@127.0.0.1:3128" }'
    stockade("start", "box", *allow("a.test"), "--set", proxy)
    try:
        assert refused("assert where('a.test') and not where('b.test')") == [("b.test", None)]
        assert refused("assert where('a.test')") == []
        assert refused("where('b.test'), where('a.test', 81)") == [("b.test", None), ("a.test", 81)]
        assert "hunter2" not in stockade("inspect", "box") + stockade("inspect", "box", "--json")
        stockade("stop", "box")
        assert (
            len(refused("assert where('a.test'); [where(f'n{i}.test') for i in range(300)]")) == 100
        )
        log = stockade("logs", "box")
        assert log.count("refused b.test: no rule allows it") == log.count("refused a.test:81") == 1
        assert (log.count("refused n"), log.count("further refusals")) == (100, 1)
    finally:
        stockade("rm", "box")


# The upstream proxy


@pytest.mark.parametrize("host", ["127.0.0.1", "proxy.test"])
def test_allowed_traffic_goes_through_the_proxy(world, host):
    code = r"""
        assert where("a.test") == where("missing.test") == where("203.0.113.7") == "203.0.113.9"
        assert exchange("a.test", 25, b"hi") == b"220 hello\r\nhi"
        assert where("fixed.test") == "127.0.0.1"
        assert not any(map(where, ("forbidden.test", "loopback.test", "no.test")))
        assert exchange("127.0.0.1", 3128) is None
    """
    proxy = f'network {{ upstream_proxy: "http://me:p%40ss@{host}:3128" }}'
    options = ("--set", proxy, "--deny", "no.test", "--add-host", "fixed.test=127.0.0.1")
    result = world.python(code, *allow("*", "a.test:25"), *options)
    assert denied(result) == [("forbidden.test", 80), ("loopback.test", 80), ("no.test", None)]
    requests = [line.split() for line in world.log() if line.startswith("proxy")]
    targets = ["a.test:80", "missing.test:80", "203.0.113.7:80", "a.test:25", "forbidden.test:80"]
    assert [request[2] for request in requests] == targets
    assert {request[-1] for request in requests} == {"bWU6cEBzcw=="}


PROXY = ("--set", 'network { upstream_proxy: "127.0.0.1:3128" }')


def proxied(world):
    return [line.split()[2] for line in world.log() if line.startswith("proxy")]


@pytest.mark.only("ordinary")
def test_the_proxy_is_not_asked_for_its_own_loopback(world):
    result = world.python("assert not where('app.localhost')", *allow("*"), *PROXY)
    assert (denied(result), world.log()) == ([("app.localhost", 80)], [])


@pytest.mark.only("ordinary")
def test_a_busy_resolver_does_not_send_a_name_to_the_proxy_unchecked(world):
    code = """
        addresses = [socket.gethostbyname(f"n{i}.silent.test") for i in range(256)]
        waiting = [connect(address, 80) for address in addresses]
        assert not where("loopback.test")
    """
    world.python(code, *allow("*"), *PROXY)
    assert "loopback.test:80" not in proxied(world)


@pytest.mark.only("ordinary")
def test_a_public_address_is_never_reached_around_the_proxy(world):
    code = "print(where('mixed.test'), where('mixed.test', 8080))"  # no 8080 on the loopback
    rules = allow("mixed.test", "127.0.0.1", "mixed.test:8080", "127.0.0.1:8080")
    assert world.python(code, *rules, *PROXY)["stdout"] == "127.0.0.1 None\n"


# publish


@pytest.mark.parametrize("mode", ["none", "filtered"])
def test_publish(world, mode):
    code = """
        def serve(server):
            while True:
                with server.accept()[0] as connection:
                    connection.sendall(rest(connection).upper())
        for address, family in (("127.0.0.1", 80), socket.AF_INET), (("::1", 81), socket.AF_INET6):
            server = socket.create_server(address, family=family)
            threading.Thread(target=serve, args=[server], daemon=True).start()
        print(flush=True)
        sys.stdin.read()
    """
    ports = [word for i in range(3) for word in ("--publish", f"{9000 + i}:{80 + i}")]
    process = world.spawn("run", "--net", mode, *ports, "--", *program(code))
    process.read_line()
    visitor = """
        waiting = [connect("127.0.0.1", 9000 + i % 2) for i in range(50)]
        for connection in waiting:
            connection.sendall(b"hi")
            connection.shutdown(socket.SHUT_WR)
        assert {rest(connection) for connection in waiting} == {b"HI"}
        assert exchange("127.0.0.1", 9002, b"nothing listens") is None
        assert attempt(connect, "192.0.2.2", 9000) == "ECONNREFUSED"
    """
    world.owner.program(*program(visitor), via=world.via).ok()
    process.finish().ok()


def test_a_port_that_is_taken_cannot_be_published(world):
    outcome = world.spawn("run", "--publish", "3128:80", "--", "echo", "ran").finish()
    outcome.fails("127.0.0.1:3128", "in use")


# The gateway's process


def start_waiting(world, then="", *args, **options):
    code = f"assert where('a.test'); print(flush=True); sys.stdin.readline(); {then}"
    process = world.spawn("run", *allow("a.test"), *args, "--", *program(code), **options)
    process.read_line()
    return process


def test_the_gateway_is_confined_and_idle(world):
    with open(world.owner.file("secret")) as secret:
        code = "print(len([x for x in os.listdir('/proc') if x.isdigit()]))"
        process = start_waiting(world, code, env={"TOKEN": "hunter2"}, pass_fds=[secret.fileno()])
    gateway = gateway_of(process)
    status = status_of(gateway)
    assert {status[f"Cap{name}"] for name in ("Inh", "Prm", "Eff", "Bnd", "Amb")} == {"0" * 16}
    assert status["NoNewPrivs"] == "1"
    assert int(status["Seccomp_filters"]) == int(status_of(process.pid)["Seccomp_filters"]) + 1
    assert "0" not in (status["Uid"] + " " + status["Gid"] + " " + status["Groups"]).split()
    assert os.getsid(gateway) == gateway
    assert proc_text(gateway, "cmdline").strip("\0 ") == "stockade-net"
    assert os.stat(f"/proc/{gateway}/environ").st_uid == 0  # as it is not dumpable
    if os.geteuid() == 0:
        assert "hunter2" not in proc_text(gateway, "environ")
        held = {os.readlink(fd) for fd in Path(f"/proc/{gateway}/fd").iterdir()}
        assert {name for name in held if name.startswith("/")} == {"/dev/null", "/etc/hosts"}
        # The fourth argument of its epoll_wait(): it waits with no timeout.
        wait_until(lambda: "".join(proc_text(gateway, "syscall").split()[4:5]).endswith("ffffffff"))
    assert process.finish("\n").ok() == "2\n"  # init and the command
    assert not status_of(gateway)


def test_the_network_closes_if_the_gateway_dies(world):
    with open(world.owner.dir / "result", "w+") as result:
        fd = result.fileno()
        code = "socket.setdefaulttimeout(1); print(attempt(socket.socket().connect, (%r, 80)))"
        options = ("--allow", "203.0.113.7", "--result-fd", fd)
        process = start_waiting(world, code % "203.0.113.7", *options, pass_fds=[fd])
        gateway = gateway_of(process)
        os.kill(gateway, signal.SIGKILL)
        wait_until(lambda: not status_of(gateway))  # and so it is no zombie
        assert process.finish("\n").ok().strip() in ("ECONNREFUSED", "ENETUNREACH")
        result.seek(0)
        assert "gateway has died" in result.read()


@pytest.mark.only("ordinary")
def test_a_stream_that_the_gateway_cuts_short_does_not_seem_complete(world):
    code = """
        upload, download = connect("a.test", 9), connect("a.test", 25)
        download.recv(100)
        download.sendall(b"x")
        print(download.recv(1), flush=True)
        print(attempt(download.recv, 1))
    """
    process = world.spawn("run", *allow("a.test:9", "a.test:25"), "--", *program(code))
    process.read_line()
    os.kill(gateway_of(process), signal.SIGKILL)
    assert process.finish().ok() == "ECONNRESET\n"
    assert wait_until(lambda: [x for x in world.log() if not x.startswith("query")]) == ["reset"]


def test_the_gateway_dies_with_the_supervisor(world):
    process = start_waiting(world)
    gateway = gateway_of(process)
    os.kill(gateway, signal.SIGSTOP)  # so that it cannot leave by itself
    process.kill()
    wait_until(lambda: not is_alive(gateway))


def test_a_jail_without_a_network_has_no_gateway(stockade):
    process = stockade.spawn_sh("echo; read line", "--add-host", "a.test=192.0.2.1")
    process.read_line()
    assert [status_of(pid)["Name"] for pid in descendants(process.pid)] == ["stockade-init", "sh"]


# The config


@pytest.mark.parametrize("mode", ["none", "host"])
def test_host_entries_work_without_a_gateway(world, mode):
    entries = ("--add-host", "listed.test=192.0.2.8", "--add-host", "Listed.test=192.0.2.9")
    result = world.python("print(socket.gethostbyname('listed.test'))", "--net", mode, *entries)
    assert result["stdout"] == "192.0.2.9\n"


@pytest.mark.only("ordinary")
@pytest.mark.parametrize(
    ("args", "words"),
    [
        (allow("https://example.com/simple"), ["--allow", "not a URL", '"example.com"']),
        (allow("example.com/simple"), ["no path", "HOST:PORT"]),
        (allow("example.com:0"), ["1 to 65535"]),
        (allow(*(f"a.test:{port}" for port in range(1, 258))), ["at most 256"]),
        (["--net", "host", *allow("a.test")], ["allow needs", "HOST"]),
        ([*allow("a.test"), "--net", "none"], ["allow needs", "NONE"]),
        (["--set", 'network { mode: NONE allow: "a.test" }'], ["allow needs", "NONE"]),
        (["--deny", "a.test"], ["deny needs", "FILTERED"]),
        (["--set", 'network { allow: "*" deny: "a.test" }', "--net", "host"], ["deny needs"]),
        (["--set", 'network { upstream_proxy: "a.test:1" }'], ["upstream_proxy needs"]),
        (["--set", 'network { allow: "*" upstream_proxy: "socks5://a.test:1" }'], ["http://"]),
        (["--net", "host", "--publish", "1:1"], ["publish", "HOST"]),
        (["--publish", "80"], ["HOSTPORT:PORT"]),
        (["--set", "network { publish { port: 80 } }"], ["host_port"]),
        (["--add-host", "a.test"], ["NAME=ADDRESS"]),
        (["--add-host", "a.test=b.test"], ["not an address"]),
        (["--add-host", "a.test\n192.0.2.9 b=192.0.2.1"], ["not a host name"]),
        (["--add-host", "localhost=192.0.2.1"], ["the jail itself"]),
    ],
    ids=lambda value: value[-1][:24],
)
def test_a_bad_network_config_is_an_error(stockade, args, words):
    stockade("check", *args).fails(*words)


@pytest.mark.only("ordinary")
def test_check_shows_the_policy_and_options_win(stockade):
    text = """network {
        allow: ["a.test", "*.b.test:22"] deny: "x.b.test" upstream_proxy: "me:hunter2@p.test:3128"
        host { name: "a.test" address: "::1" } publish { host_port: 8080 port: 80 }
    }"""
    config = ("-c", stockade.file("net.txtpb", text))
    plan = stockade("check", "--json", *config).json()
    assert plan["network"] == "FILTERED"
    assert plan["network_policy"] == {
        "allow": ["a.test", "*.b.test:22"],
        "deny": ["x.b.test"],
        "host": [{"name": "a.test", "address": "::1"}],
        "publish": [{"host_port": 8080, "port": 80}],
        "upstream_proxy": "p.test:3128",
    }
    shown = stockade("check", *config).ok()
    assert "a.test (ports 80 and 443)" in shown
    assert "hunter2" not in shown
    plan = stockade("check", "--json", "--net", "none", *config).json()
    assert (plan["network"], plan["network_policy"]["allow"]) == ("NONE", [])
    plan = stockade("check", "--json", "--set", "network { mode: HOST }", *allow("a.test")).json()
    assert plan["network"] == "FILTERED"
    assert "--add-host" in stockade("check", *allow("localhost:8080")).ok()
