"""Fixtures. A test that takes `stockade` runs once for each user that this run can be."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness", "terminal", "filtered")

from filtered import certificate, world, worlds  # noqa: E402, F401
from harness import REPOSITORY, Stockade, available_users  # noqa: E402

PROGRAMS = {
    "stockade": os.environ.get("STOCKADE_BINARY", REPOSITORY / "build/stockade"),
    "probe": os.environ.get("STOCKADE_PROBE", REPOSITORY / "build/tests/e2e/probe"),
}


def pytest_generate_tests(metafunc):
    if "user" in metafunc.fixturenames:
        only = metafunc.definition.get_closest_marker("only")
        users = [user for user in available_users() if not only or user.name in only.args]
        metafunc.parametrize("user", users, ids=lambda user: user.name)


@pytest.fixture(scope="session")
def stage():
    """A folder that every user can enter, which the repository may not be, with the programs."""
    umask = os.umask(0o022)
    folder = Path(tempfile.mkdtemp(prefix="stockade-e2e-")).resolve()
    folder.chmod(0o755)
    for name, source in PROGRAMS.items():
        shutil.copyfile(source, folder / name)
        (folder / name).chmod(0o755)
    yield folder
    subprocess.run(["chmod", "-R", "u+rwX", folder], check=False)
    subprocess.run(["rm", "-rf", "--one-file-system", folder], check=True)
    os.umask(umask)


@pytest.fixture
def stockade(stage, user):
    instance = Stockade(stage, user)
    yield instance
    instance.close()
