import pytest

from support.polling import wait_until


def test_wait_until_returns_first_accepted_value():
    assert wait_until(iter(range(9)).__next__, predicate=lambda count: count >= 3) == 3


def test_timeout_reports_last_value():
    with pytest.raises(AssertionError, match="within 0 s; last value: 'starting'"):
        wait_until(lambda: "starting", 0, predicate=lambda state: state == "watching")


def test_timeout_reports_variables_of_failed_comparison():
    messages = ["first"]
    with pytest.raises(AssertionError, match=r"last value: False\n  messages = \['first'\]"):
        wait_until(lambda: len(messages) == 2, 0)
