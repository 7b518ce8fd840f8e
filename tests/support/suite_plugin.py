"""A pytest plugin that starts the slow tests first, and can turn a skip into a failure."""

from collections import Counter

import pytest


def pytest_addoption(parser):
    parser.addoption("--fail-on-skip", action="store_true", help="fail if any test is skipped")


def pytest_configure(config):
    config.addinivalue_line("markers", "training: trains or exports; `make test-training` runs it")
    config.addinivalue_line("markers", "accuracy: scores much footage; `make accuracy` runs it")
    config.addinivalue_line(
        "markers",
        "slow(duration_s=5): takes about this long; starts first, and `make test-board` omits it",
    )


def pytest_collection_modifyitems(items):
    """Sort the files by the duration of their slow tests, so that no worker finishes long after
    the others. The tests of a file stay together and in order."""
    durations_s = Counter()
    for item in items:
        if marker := item.get_closest_marker("slow"):
            durations_s[item.path] += marker.kwargs.get("duration_s", 5)
    items.sort(key=lambda item: -durations_s[item.path])


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("fail_on_skip") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\n--fail-on-skip: failing because tests were skipped", red=True)
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
