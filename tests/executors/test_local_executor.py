"""Worker processes give each job its own result, exception or crash."""

import contextlib
import os
import time

import pytest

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


def test_an_exception_keeps_its_type_and_shows_where_it_was_raised():
    def divide():
        return 1 / 0

    with contextlib.closing(LocalExecutor(1)) as executor:
        with pytest.raises(ZeroDivisionError) as caught:
            list(executor.run([Call(divide)]))
        assert "in divide" in str(caught.value.__cause__)
        assert list(executor.run([Call(pow, 2, 3)])) == [(0, 8)]


def test_an_exception_that_cannot_travel_keeps_its_message():
    def fail():
        class Unpicklable(Exception):
            def __init__(self, first, second):
                super().__init__(f"{first} and {second}")

        raise Unpicklable("this", "that")

    executor = LocalExecutor(1)
    with contextlib.closing(executor), pytest.raises(RuntimeError, match="this and that"):
        list(executor.run([Call(fail)]))


def test_the_answer_to_an_abandoned_job_is_not_taken_for_a_later_one():
    def answer(value, seconds):
        time.sleep(seconds)
        return value

    with contextlib.closing(LocalExecutor(2)) as executor:
        with contextlib.closing(executor.run([Call(answer, 1, 0), Call(answer, 2, 60)])) as first:
            assert next(first) == (0, 1)
        later = executor.run(Call(answer, value, 0) for value in (3, 4))
        assert dict(later) == {0: 3, 1: 4}
