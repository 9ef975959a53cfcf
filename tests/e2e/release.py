"""The last release, built from this repository's history, for the tests of compatibility."""

import fcntl
import shutil
import subprocess

import pytest
from harness import REPOSITORY

COMMIT = "47ba696"


def build():
    """Returns the program, which stays in a build folder for the next run."""
    folder = REPOSITORY / f"build-release-{COMMIT}"
    program = folder / "build/stockade"
    folder.mkdir(exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if program.exists():
            return program
        git = ["git", "-c", f"safe.directory={REPOSITORY}", "-C", REPOSITORY]
        source = subprocess.run([*git, "archive", COMMIT], capture_output=True, check=False)
        if source.returncode:
            pytest.skip(f"this checkout lacks the history up to the release {COMMIT}")
        subprocess.run(["tar", "-x"], input=source.stdout, cwd=folder, check=True)
        options = ["-DBUILD_TESTING=OFF", "-DSTOCKADE_REFERENCE=OFF", "-DCMAKE_BUILD_TYPE=Debug"]
        subprocess.run(["cmake", "-Bbuild", *options], cwd=folder, check=True)
        subprocess.run(["cmake", "--build", "build", "-j2"], cwd=folder, check=True)
    return program


@pytest.fixture(scope="session")
def release(stage):
    """The path of the last release's program, where every user can run it."""
    (stage / "release").mkdir()
    return shutil.copy(build(), stage / "release/stockade")
