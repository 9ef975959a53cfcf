"""The end-to-end fixtures, and the size of the run."""

import os
import runpy
import sys
from pathlib import Path

import pytest

pytest.register_assert_rewrite("staged_files", "staged_git")

E2E = Path(__file__).resolve().parents[1] / "e2e"
sys.path.append(str(E2E))
shared = runpy.run_path(str(E2E / "conftest.py"))
pytest_generate_tests, stage, stockade = (
    shared[name] for name in ("pytest_generate_tests", "stage", "stockade")
)
TOOLS = Path(os.environ.get("STOCKADE_SOAK_TOOLS", E2E.parents[1] / "build/tests/soak"))
shared["PROGRAMS"].update({name: TOOLS / name for name in ("fail_call", "witness")})


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="10,000 operations, and every fault")
    parser.addoption("--seed", type=int, default=1, help="chooses operations and faults")


@pytest.fixture
def full(request):
    return request.config.getoption("full")


@pytest.fixture
def seed(request):
    return request.config.getoption("seed")
