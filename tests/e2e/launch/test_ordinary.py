"""With an empty config, everyday programs work."""

import shutil
from pathlib import Path

import pytest
from harness import REPOSITORY, WORKSPACE, mount

# Each script must print "works".
SCRIPTS = {
    "cwd": f'test "$(pwd)" = {WORKSPACE}; echo works',
    "home": 'test ~agent = "$HOME"; echo works >~/file; cat ~/file',
    "locale": 'test "$(printf é日 | wc -m)" = 2; test "$(locale charmap)" = UTF-8; echo works',
    "hostname": 'test "$(uname -n)" = stockade; getent hosts stockade >/dev/null; echo works',
    "dev-fd": "bash -c 'cat <(echo works)'",
    "dev-shm": "echo works >/dev/shm/file; cat /dev/shm/file",
    "devices": 'test "$(head -qc 2 /dev/zero /dev/urandom /dev/random | wc -c)" = 6; echo works',
    "awk": "echo it works | awk '{ print $2 }'",
    "tar": "mkdir a; echo works >a/f; tar czf /tmp/t a; cd; tar xpf /tmp/t; cat a/f",
    "make": r"printf 'all:\n\t@echo works\n' >Makefile; make -j2",
    "rename": "mkdir a b; echo works >a/f; ln a/f b/g; mv b a; mv a /tmp; cat /tmp/a/b/g",
    "scripts": "echo 'echo works' >/tmp/s; chmod +x /tmp/s; /tmp/s",
    "ps": "ps -e -o comm= | grep -qx ps; nice -n 5 echo works",
}
PYTHON = {
    "multiprocessing": """
        import multiprocessing
        with multiprocessing.Pool(2) as pool:
            print(*pool.map(str.lower, ["WORKS"]))
    """,
    "asyncio": """
        import asyncio
        async def main():
            server = await asyncio.start_server(lambda _, w: w.write(b"works\\n"), port=8000)
            reader, _ = await asyncio.open_connection("localhost", 8000)
            child = await asyncio.create_subprocess_exec("echo", (await reader.readline()).strip())
            await child.wait()
            server.close()
        asyncio.run(main())
    """,
    "ssl": """
        import ssl
        assert ssl.create_default_context().cert_store_stats()["x509_ca"] > 0
        print("works")
    """,
    "pty": """
        master, slave = os.openpty()
        os.write(master, b"works\\n")
        print(open(os.ttyname(slave)).readline(), end="")
    """,
}
WHEEL = r"""
    mkdir demo-1.dist-info; echo 'print("works")' >demo.py; cd demo-1.dist-info; touch RECORD
    printf 'Metadata-Version: 2.1\nName: demo\nVersion: 1\n' >METADATA
    printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >WHEEL
    cd ..; python3 -m zipfile -c /tmp/demo-1-py3-none-any.whl demo.py demo-1.dist-info; cd
"""
TOOLCHAINS = {
    "pip": WHEEL
    + "python3 -m venv v; v/bin/pip -q install --no-index /tmp/*.whl; v/bin/python -m demo",
    "cc": """echo 'int puts(const char *); int main() { puts("works"); }' >a.c; cc a.c; ./a.out""",
    "git": """
        git init -q -b main a; cd a; echo works >f; git add f
        git -c user.name=A -c user.email=a@example.com commit -qm first
        git clone -q . /tmp/b; cat /tmp/b/f
    """,
    "node": """node -e '
        new WebAssembly.Memory({initial: 1});
        WebAssembly.instantiate(Uint8Array.of(0, 97, 115, 109, 1, 0, 0, 0))
            .then(() => fs.promises.writeFile("f", os.userInfo().username && "works"))
            .then(() => console.log(`${child_process.execSync("cat f")}`));
    '""",
    "java": """
        echo 'class A { public static void main(String[] a) throws Exception {
            java.net.InetAddress.getLocalHost(); System.out.println("works"); } }' >A.java
        java A.java
    """,
    "go": """
        echo 'package main; import "fmt"; func main() { fmt.Println("works") }' >a.go
        PATH=$PATH:/usr/local/go/bin GOPROXY=off go run a.go
    """,
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_shell(stockade, name):
    assert stockade.sh(SCRIPTS[name]).ok() == "works\n"


@pytest.mark.parametrize("name", PYTHON)
def test_python(stockade, name):
    assert stockade.python(PYTHON[name]).ok() == "works\n"


@pytest.mark.toolchain
@pytest.mark.parametrize("name", TOOLCHAINS)
def test_toolchain(stockade, name):
    assert stockade.sh(TOOLCHAINS[name]).ok() == "works\n"


@pytest.mark.toolchain
def test_uv(stockade):
    uv = Path(shutil.which("uv") or REPOSITORY / ".venv/bin/uv")
    assert uv.exists(), "uv is missing; ./dev test installs it"
    script = (
        "/uv -q --offline venv; /uv -q --offline pip install /tmp/*.whl; .venv/bin/python -m demo"
    )
    copy = shutil.copy(uv, stockade.dir)
    assert stockade.sh(WHEEL + script, *mount(copy, "/uv")).ok() == "works\n"


def test_the_time_zone_is_the_hosts(stockade):
    stockade.link("etc/localtime", "/usr/share/zoneinfo/Asia/Tokyo")
    host = stockade.host("mount -n --bind etc /etc")
    assert stockade.run("date", "+%z", via=host).ok() == "+0900\n"


def test_commands_are_found_on_the_jails_path(stockade):
    stockade.file("work/first/tool", "not executable")
    stockade.file("work/second/tool", "#!/bin/sh\necho works", mode=0o755)
    path = f"PATH=/missing:{WORKSPACE}/first:{WORKSPACE}/second"
    assert stockade.run("-w", "work", "-e", path, "tool").ok() == "works\n"


def test_renames_across_folders_of_a_host_workspace(stockade):
    """Landlock refuses these unless it is told otherwise."""
    code = "os.makedirs('a/b'); os.mkdir('c'); os.rename('a/b', 'c/b'); print(*os.listdir('c'))"
    assert stockade.python(code, "-w", "work").ok() == "b\n"


def test_posix_message_queues(stockade):
    code = """
        import ctypes
        assert ctypes.CDLL(None).mq_open(b"/queue", os.O_CREAT | os.O_RDWR, 0o600, None) >= 0
        print(*os.listdir("/dev/mqueue"))
    """
    assert stockade.python(code).ok() == "queue\n"
