import shutil
import subprocess
import sys

import pytest

IN_A_TEST = "def test_it(): pytest.importorskip('no_such_package')"
IN_A_MODULE = "pytest.importorskip('no_such_package')\ndef test_it(): ..."
BY_A_MARK = "@pytest.mark.skipif(True, reason='no server')\ndef test_it(): ..."


@pytest.fixture
def outcome(tmp_path, pytestconfig):
    """Run a test module under this project's conftest, and return pytest's closing line."""
    tests = tmp_path / "checkout" / "tests"
    tests.mkdir(parents=True)
    shutil.copy(pytestconfig.rootpath / "tests" / "conftest.py", tests)

    def run(source, *options):
        (tests / "test_it.py").write_text(f"import pytest\n{source}\n")
        command = [sys.executable, "-m", "pytest", "-q", *options]
        done = subprocess.run(command, cwd=tests, env={}, capture_output=True, text=True)
        return done.stdout.splitlines()[-1]

    return run


def test_a_test_may_be_skipped_by_default(outcome):
    assert outcome(IN_A_TEST).startswith("1 skipped")


@pytest.mark.parametrize("source", [IN_A_TEST, IN_A_MODULE, BY_A_MARK])
def test_no_skips_makes_a_skip_fail(outcome, source):
    assert outcome(source, "--no-skips").startswith(("1 failed", "1 error"))


def test_absent_shared_data_may_always_be_skipped(outcome):
    assert outcome("def test_it(shared): assert False", "--no-skips").startswith("1 skipped")
