"""Feeds damaged input to every parser that runsets has of its own.

    python scripts/fuzz/fuzz.py [--cases N] [--seed N] [TARGET ...]

Each case must give the package's own error or the right value, within 5 s of CPU time and
1 GiB of memory. A failing input is saved under --failures, and the exit status is then 1.
Linux only, for the caps.
"""

import argparse
import collections
import dataclasses
import enum
import faulthandler
import pathlib
import random
import resource
import signal
import sys
import tempfile
import traceback

import fuzz_targets
import psutil
from fuzz_targets import Target

from runsets.errors import RunsetsError

SECONDS = 5
MEMORY_BYTES = 2**30


class TooSlow(BaseException):
    """Not an Exception, so that no parser can take it for bad input."""


class Pass(enum.Enum):
    """The two right answers to damaged input."""

    READ = enum.auto()
    REFUSED = enum.auto()


@dataclasses.dataclass(frozen=True)
class Failure:
    """What went wrong, and where."""

    description: str


def outcome(target: Target, data: bytes, sample: bytes) -> Pass | Failure:
    signal.setitimer(signal.ITIMER_PROF, SECONDS)
    try:
        target.check(data, sample)
    except RunsetsError:
        return Pass.REFUSED
    except (Exception, TooSlow) as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        file_name = pathlib.Path(place.filename).name
        return Failure(f"{type(error).__name__} in {file_name}:{place.lineno}")
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return Pass.READ


def fuzz(name: str, target: Target, arguments: argparse.Namespace) -> bool:
    """Prints one target's tally, and returns whether every case passed."""
    for sample in target.samples:
        target.check(sample, sample)
    rng = random.Random(f"{name} {arguments.seed}")
    tally = collections.Counter[Pass | Failure]()
    for case in range(arguments.cases):
        sample = rng.choice(target.samples)
        data = target.mutate(sample, rng)
        result = outcome(target, data, sample)
        if isinstance(result, Failure) and result not in tally:
            arguments.failures.mkdir(parents=True, exist_ok=True)
            (arguments.failures / f"{name}-{arguments.seed}-{case}").write_bytes(data)
            print(f"{name}, case {case}: {result.description}", file=sys.stderr)
        tally[result] += 1
    read, refused = tally[Pass.READ], tally[Pass.REFUSED]
    failed = arguments.cases - read - refused
    print(f"{name:<18}{read:>9} read{refused:>9} refused{failed:>7} failed")
    return failed == 0


def set_caps() -> None:
    def too_slow(*_: object) -> None:
        raise TooSlow

    signal.signal(signal.SIGPROF, too_slow)
    cap = psutil.Process().memory_info().vms + MEMORY_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    faulthandler.enable()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("targets", nargs="*", metavar="TARGET", help="default: all")
    parser.add_argument("--cases", type=int, default=20_000, help="for each target")
    parser.add_argument("--seed", type=int, default=0)
    default = pathlib.Path(tempfile.gettempdir(), "runsets-fuzz")
    parser.add_argument("--failures", type=pathlib.Path, default=default)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        targets = fuzz_targets.all_targets(pathlib.Path(folder))
        unknown = set(arguments.targets) - targets.keys()
        if unknown:
            parser.error(f"no target {', '.join(unknown)}; choose from {', '.join(targets)}")
        set_caps()
        passed = [fuzz(name, targets[name], arguments) for name in arguments.targets or targets]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
