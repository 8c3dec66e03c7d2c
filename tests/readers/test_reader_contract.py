"""Every built-in kind keeps the contract that outside readers are held to."""

from kind_suites import SUITES
from runsets.readers import registry

globals().update(SUITES)


def test_no_built_in_kind_is_left_out():
    assert {suite.kind for suite in SUITES.values()} == set(registry._BUILT_IN)
