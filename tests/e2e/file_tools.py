"""A named jail on a folder of the test's, for the tests of the file tools and permissions."""

import pytest
from harness import quote


def rule(effect, *paths, on=None):
    """The options for one permission."""
    fields = [f"effect: {effect}", *(f"path: {quote(path)}" for path in paths)]
    return "--set", f"permission {{ {' '.join(fields)} {f'operation: {on}' if on else ''} }}"


def succeeding(box, *scripts):
    """Those of the scripts that succeed in the jail."""
    text = "".join(f"if ({x}) >/dev/null 2>&1; then echo {n}; fi\n" for n, x in enumerate(scripts))
    return [scripts[int(n)] for n in box.sh(text).ok().split()]


class Box:
    """The jail "box", whose workspace is `root`. It starts at its first use, or with start()."""

    def __init__(self, stockade):
        self.stockade = stockade
        self.root = stockade.folder("project")
        self.started = False

    def put(self, name, content="", mode=0o644):
        return self.stockade.file(f"project/{name}", content, mode)

    def link(self, name, target):
        return self.stockade.link(f"project/{name}", target)

    def start(self, *options, **popen):
        self.stockade("start", "box", "-w", self.root, *options, **popen).ok()
        self.started = True

    def spawn(self, tool, *args, **options):
        if not self.started:
            self.start()
        return self.stockade.spawn("file", tool, "box", *args, **options)

    def raw(self, tool, *args, input=None, **options):
        return self.spawn(tool, *args, **options).finish(input)

    def json(self, tool, *args, **options):
        outcome = self.raw(tool, "--json", *args, **options)
        result = outcome.json()
        assert (outcome.status, outcome.stderr) == (1 if result["error"] else 0, "")
        assert str(self.root) not in outcome.stdout
        return result

    def ok(self, tool, *args, **options):
        result = self.json(tool, *args, **options)
        assert (result["error"], result["message"]) == (None, None)
        return result

    def error(self, tool, *args, **options):
        return self.json(tool, *args, **options)["error"]

    def found(self, tool, *args):
        """The paths that a search gives, without its root."""
        result = self.ok(tool, *args)
        items = result["matches" if tool == "grep" else "entries"]
        return [item["path"].removeprefix(result["path"] + "/") for item in items]

    def sh(self, script):
        if not self.started:
            self.start()
        return self.stockade("exec", "box", "--", "sh", "-ec", script)

    def names(self):
        return sorted(str(path.relative_to(self.root)) for path in self.root.rglob("*"))


@pytest.fixture
def box(stockade):
    instance = Box(stockade)
    yield instance
    stockade("rm", "box", "--grace", "1ms")
