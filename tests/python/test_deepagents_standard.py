"""langchain-tests' own suite."""

import pytest
from langchain_tests.integration_tests import SandboxIntegrationTests
from stockade.deepagents import StockadeSandbox

# test_deepagents_parity.py shows that BaseSandbox's own methods give these results too.
ABSOLUTE = "it wants relative paths, and deepagents 0.7.32's BaseSandbox.glob gives absolute ones"
FILES_ONLY = "it wants folders, and deepagents 0.7.32's BaseSandbox.glob gives only files"
OVERWRITES = "it wants an error, and deepagents 0.7.32's BaseSandbox.write overwrites"


def contradicted(name, reason):
    @pytest.mark.xfail(reason=reason, raises=AssertionError)
    def test(self, sandbox_backend, sandbox_test_root):
        getattr(SandboxIntegrationTests, name)(self, sandbox_backend, sandbox_test_root)

    return test


class TestStockadeSandbox(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    def sandbox(self):
        with StockadeSandbox() as sandbox:
            yield sandbox

    test_glob = contradicted("test_glob", ABSOLUTE)
    test_glob_basic_pattern = contradicted("test_glob_basic_pattern", ABSOLUTE)
    test_glob_hidden_files_explicitly = contradicted("test_glob_hidden_files_explicitly", ABSOLUTE)
    test_glob_with_character_class = contradicted("test_glob_with_character_class", ABSOLUTE)
    test_glob_with_question_mark = contradicted("test_glob_with_question_mark", ABSOLUTE)
    test_glob_with_directories = contradicted("test_glob_with_directories", FILES_ONLY)
    test_write_existing_file_fails = contradicted("test_write_existing_file_fails", OVERWRITES)
