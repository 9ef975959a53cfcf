"""Runs `stockade nsjail`."""

import os

from harness import python

# The host's programs and libraries, as nsjail's users mount them.
SYSTEM = [
    f"-R{path}"
    for path in ("/usr", "/bin", "/lib", "/lib64", "/etc/alternatives")
    if os.path.exists(path)
]


class Nsjail:
    """It is quiet unless the flags say otherwise, and makes no cgroup."""

    def __init__(self, stockade):
        self.stockade = stockade
        stockade.env["STOCKADE_CGROUP"] = "none"

    def spawn(self, *words, **options):
        return self.stockade.spawn("nsjail", "-Q", *words, **options)

    def __call__(self, *words, input=None, **options):
        return self.spawn(*words, **options).finish(input)

    def spawn_sh(self, script, *flags, system=SYSTEM, **options):
        command = "/bin/sh", "-ec", script, self.stockade.marker
        return self.spawn(*system, *flags, "--", *command, **options)

    def sh(self, script, *flags, input=None, **options):
        return self.spawn_sh(script, *flags, **options).finish(input)

    def python(self, code, *flags):
        return self(*SYSTEM, *flags, "--", "/usr/bin/python3", *python(code)[1:])

    def config(self, text):
        return "--config", self.stockade.file("jail.cfg", text)
