"""What mode FILTERED allows and refuses, and what it reports."""

import json
import os
import signal
import zipfile

import pytest
from filtered import allow, denied, gateway_of, program
from harness import descendants, is_alive, wait_until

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
@pytest.mark.slow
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
    world.python(code, *allow("*"), cap="4096 remembered names")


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
