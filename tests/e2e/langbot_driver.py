"""Usage: langbot_driver.py SCENARIO MARKER

Uses LangBot's own NsjailBackend in the current folder, and prints what happened as JSON. The
backend writes to /sys/fs/cgroup and kills processes by their command line, so test_langbot.py
starts this in namespaces of its own. MARKER is only for the harness to find this process by.
"""

import asyncio
import json
import logging
import sys
from pathlib import Path

from harness import all_pids, proc_text
from langbot_plugin.box.models import BoxManagedProcessSpec, BoxSpec
from langbot_plugin.box.nsjail_backend import NsjailBackend

SCENARIO = sys.argv[1]
HERE = Path.cwd()
PATIENCE = 120

MCP_SERVER = """
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "initialize":
        result = {"protocolVersion": request["params"]["protocolVersion"],
                  "capabilities": {"tools": {}}, "serverInfo": {"name": "notes", "version": "1"}}
    elif request["method"] == "tools/call":
        with open("note.txt", "w") as note:
            size = note.write(request["params"]["arguments"]["text"])
        result = {"content": [{"type": "text", "text": f"wrote {size}"}]}
    else:
        continue
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
print("goodbye", file=sys.stderr)
"""


def spec(cmd="true", **more):
    more.setdefault("timeout_sec", PATIENCE)
    return BoxSpec(session_id="chat", cmd=cmd, host_path=str(HERE / "work"), **more)


async def run(backend, session, cmd, **more):
    result = await backend.exec(session, spec(cmd, **more))
    return [result.status.value, result.exit_code, result.stdout, result.stderr]


async def survivors():
    """The jailed processes that are left once those that are dying have gone."""
    for _ in range(PATIENCE * 10):
        left = [pid for pid in all_pids() if proc_text(pid, "cmdline").startswith("sleep\0")]
        if not left:
            break
        await asyncio.sleep(0.1)
    return left


async def readiness(backend, session):
    return await backend.get_readiness(workspace_path=str(HERE / "work"), strict=True)


async def execute(backend, session):
    listing = "ls -A /; grep -E 'Seccomp:|CapEff' /proc/self/status; cat /proc/1/cmdline"
    return {
        "python": await run(backend, session, "python3 -c 'print(6 * 7)' | tee answer /tmp/kept"),
        "later": await run(backend, session, 'cat /tmp/kept; echo "$WORD"', env={"WORD": "a 'b'"}),
        "failing": await run(backend, session, "echo oops >&2; exit 3"),
        "read_only": await run(backend, session, "touch /usr/x || touch /etc/x || touch /x"),
        "view": await run(backend, session, listing),
        "own_net": await run(backend, session, "readlink /proc/self/ns/net"),
        "host_net": await run(backend, session, "readlink /proc/self/ns/net", network="on"),
        "our_net": str(Path("/proc/self/ns/net").readlink()),
    }


async def timeout(backend, session):
    stubborn = "trap '' TERM; setsid sleep 600 & sleep 600"
    result = await run(backend, session, stubborn, timeout_sec=1)
    return {"status": result[0], "left": await survivors()}


async def limits(backend, session):
    fork = "import os, time\nfor n in range(99):\n if not os.fork(): time.sleep(600)"
    hog = "import time; block = b'x' * (200 << 20); time.sleep(600)"
    results = {"forks": await run(backend, session, f'python3 -c "{fork}"', pids_limit=16)}
    if (await backend.get_readiness())["cgroup_v2"]:
        results["hog"] = await run(backend, session, f'python3 -c "{hog}"', memory_mb=64)
    return results


async def mcp(backend, session):
    (HERE / "work/server.py").write_text(MCP_SERVER)
    server = await backend.start_managed_process(
        session, BoxManagedProcessSpec(command="python3", args=["server.py"])
    )

    async def send(method, params, **more):
        message = {"jsonrpc": "2.0", "method": method, "params": params, **more}
        server.stdin.write(json.dumps(message).encode() + b"\n")
        await server.stdin.drain()
        return json.loads(await server.stdout.readline())["result"] if more else None

    client = {"name": "test", "version": "1"}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    started = await send("initialize", hello, id=1)
    await send("notifications/initialized", {})
    called = await send("tools/call", {"name": "note", "arguments": {"text": "é" * 100000}}, id=2)
    beside = await run(backend, session, "wc -c < note.txt")
    server.stdin.close()
    return {
        "name": started["serverInfo"]["name"],
        "called": called["content"][0]["text"],
        "beside": beside,
        "stderr": (await server.stderr.read()).decode(),
        "status": await server.wait(),
    }


async def strays(backend, session):
    async def ended_by(clean_up, session):
        sleeper = BoxManagedProcessSpec(command="sh", args=["-c", "sleep 600 & echo up; wait"])
        process = await backend.start_managed_process(session, sleeper)
        assert await process.stdout.readline() == b"up\n"
        await clean_up()
        return [await process.wait(), await survivors()]

    stopped = await ended_by(lambda: backend.stop_session(session), session)
    orphan = await backend.start_session(spec())
    swept = await ended_by(lambda: backend.cleanup_orphaned_containers("next"), orphan)
    return {"stopped": stopped, "swept": swept, "folders": len(list(HERE.glob("sessions/*")))}


async def main():
    backend = NsjailBackend(logging.getLogger("langbot"), base_dir=str(HERE / "sessions"))
    assert await backend.is_available()
    session = await backend.start_session(spec())
    print(json.dumps(await asyncio.wait_for(globals()[SCENARIO](backend, session), PATIENCE)))


logging.disable(logging.CRITICAL)
asyncio.run(main())
