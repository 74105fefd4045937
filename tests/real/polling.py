"""Polls conditions. Timeouts are long, because only a failing test reaches them."""

import time

TIMEOUT = 90


def wait_until(condition, description, timeout=TIMEOUT):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout} s waiting for {description}"
        time.sleep(0.1)
    return value


def assert_consistently(condition, description, seconds=2):
    """Fails as soon as `condition()` is false. Polls for `seconds`, to verify that a state does not change."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert condition(), f"condition became false: {description}"
        time.sleep(0.1)
