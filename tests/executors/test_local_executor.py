"""Batching quick jobs changes no result, and hides no crash."""

import contextlib
import os
import time

from calls import Call
from runsets.executors.jobs import Failure
from runsets.executors.local import LocalExecutor


def test_each_job_has_one_result_and_a_crash_is_blamed_on_its_own_job():
    def job(number):
        if number in (300, 301, 480):
            os._exit(3)
        time.sleep(0.25 * (number == 400))  # The rest of its batch is handed back.
        return number**2

    with contextlib.closing(LocalExecutor(2)) as executor:
        results = list(executor.run(Call(job, number) for number in range(500)))
    assert sorted(number for number, _ in results) == list(range(500))
    wrong = {number: type(result) for number, result in results if result != number**2}
    assert wrong == {300: Failure, 301: Failure, 480: Failure}
