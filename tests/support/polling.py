"""Waiting for a result of another thread or process."""

import inspect
import reprlib
import time

_POLL_INTERVAL_S = 0.02
_ABBREVIATOR = reprlib.Repr()
_ABBREVIATOR.maxstring = _ABBREVIATOR.maxother = 500


def wait_until(get_value, timeout_s=20, *, predicate=bool):
    """Call get_value until predicate accepts its result, and return that result.

    On timeout, fail with the last result and with the variables that get_value captures, which
    explain the result when it is only the False of a comparison.
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout_s
    while not predicate(value := get_value()):
        if time.monotonic() >= deadline:
            captured = inspect.getclosurevars(get_value).nonlocals if _is_closure(get_value) else {}
            raise AssertionError(
                f"condition not met within {timeout_s} s; last value: {_ABBREVIATOR.repr(value)}"
                + "".join(f"\n  {name} = {_ABBREVIATOR.repr(v)}" for name, v in captured.items())
            )
        time.sleep(_POLL_INTERVAL_S)
    return value


def _is_closure(function):
    return inspect.isfunction(function) and function.__closure__ is not None
