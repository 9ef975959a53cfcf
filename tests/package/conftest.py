import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def build():
    return Path(os.environ.get("STOCKADE_BUILD", Path(__file__).resolve().parents[2] / "build"))


@pytest.fixture(scope="session")
def prefix(build, tmp_path_factory):
    """An install, under a prefix that the build did not know and that needs quoting.

    Its umask would keep everything from other users.
    """
    folder = tmp_path_factory.mktemp("install") / "100% [my] tools"
    # With a component named, the manifest of a real install stays as it is.
    command = ["cmake", "--install", build, "--component", "Unspecified", "--prefix", folder]
    subprocess.run(command, check=True, umask=0o077)
    return folder
