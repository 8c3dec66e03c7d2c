"""A job made of any function, for tests of executors."""

from runsets.executors.jobs import Job


class Call(Job):
    def __init__(self, function, *arguments):
        self.function = function
        self.arguments = arguments

    def __call__(self):
        return self.function(*self.arguments)
