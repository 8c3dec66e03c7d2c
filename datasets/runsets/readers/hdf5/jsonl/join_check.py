"""Checking that HDF5 files have a fitting group for each line of a JSONL file.

Only position ties a group to a line. So the whole join is checked before any of it is
converted, and each fault is reported once, with all the lines that have it.
"""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping

from runsets.errors import DataError, abridged
from runsets.readers.hdf5 import file
from runsets.readers.hdf5.jsonl.faults import USE_ANOTHER_FILE, Fault, FaultLog, Misfit
from runsets.readers.hdf5.jsonl.lines import Line, Position, read_lines
from runsets.readers.hdf5.options import Hdf5Options
from runsets.readers.runs import Run

_BLOCK_LINES = 200


@dataclasses.dataclass
class _Block:
    """The lines that make one run, and the files that they name."""

    start: Position
    count: int = 0
    files: list[str] = dataclasses.field(default_factory=list)


class JoinChecker:
    """Walks a JSONL file and its HDF5 files side by side, gathering faults and blocks."""

    def __init__(self, run: Run, hdf5_names: Iterable[str], options: Hdf5Options) -> None:
        self._run = run
        self._jsonl_name: str = run.detail["lines"]
        self._hdf5_names = list(hdf5_names)
        self._block_lines = options.block or _BLOCK_LINES
        self._roots: dict[str, file.Node] = {}
        self._faults = FaultLog()
        self._blocks: list[_Block] = []

    def lines(self) -> Iterator[Line]:
        """Yields each line for `check` and `need`. At the end, raises all that was wrong."""
        self._check_files()
        count = 0
        surplus = []
        with contextlib.ExitStack() as stack:
            for name in self._hdf5_names:
                self._roots[name] = stack.enter_context(file.root_of(self._run, name))
            for line in read_lines(self._run, self._jsonl_name):
                if count % self._block_lines == 0:
                    self._blocks.append(_Block(line.position))
                self._blocks[-1].count += 1
                count += 1
                yield line
            for name in self._hdf5_names:
                surplus += self._surplus_groups(name, count)
        if not count:
            raise DataError(f"{self._jsonl_name}: found no lines")
        messages = self._faults.messages(self._jsonl_name, count) + surplus
        if messages:
            raise DataError("\n".join(messages))

    def check(
        self, name: str, line: Line, check_group: Callable[[file.Node], None] | None = None
    ) -> None:
        """Checks that a file has a filled group for a line. `check_group` may raise Misfit."""
        index = line.position.index
        number = line.position.number
        try:
            node = file.find(self._roots[name], str(index))
            if node is None:
                raise Misfit(Fault.NO_GROUP, f"there is no group {index}")
            if file.is_group(node) and not node.get_num_objs():
                raise Misfit(Fault.EMPTY_GROUP, f"group {index} holds no dataset")
            if check_group:
                check_group(node)
        except Misfit as misfit:
            self._faults.add(name, misfit.fault, number, misfit.case)
        except DataError as error:
            self._faults.add(name, Fault.REFUSED_GROUP, number, str(error).rstrip("."))
        except file.LIBRARY_ERRORS as error:
            file.raise_if_storage_failed(error)
            case = f"HDF5 says of group {index}: {error}"
            self._faults.add(name, Fault.DAMAGED_GROUP, number, case)

    def need(self, line: Line, folder: str, name: str, remedy: str) -> None:
        """Checks that a file which the line names is there, and makes it part of the line's run."""
        path = f"{folder}/{name}"
        if path in self._run.files:
            self._blocks[-1].files.append(path)
        else:
            case = f"there is no {name} in it. {remedy}"
            self._faults.add(folder, Fault.NO_FILE, line.position.number, case)

    def runs(self, detail: Mapping[str, object]) -> list[Run]:
        """Returns a run for each block of lines, named by its first line's index."""
        return [self._piece(block, detail) for block in self._blocks]

    def _piece(self, block: _Block, detail: Mapping[str, object]) -> Run:
        return self._run.piece(
            str(block.start.index),
            files=[self._jsonl_name, *self._hdf5_names, *block.files],
            detail={
                **self._run.detail,
                **detail,
                "arrays": self._hdf5_names,
                "start": list(dataclasses.astuple(block.start)),
                "count": block.count,
            },
        )

    def _check_files(self) -> None:
        if self._jsonl_name not in self._run.files:
            raise DataError(f"{self._jsonl_name}: no such file beside {abridged(self._hdf5_names)}")
        if not self._run.detail["arrays"]:
            raise DataError(f"{self._jsonl_name}: found no HDF5 file of features beside it")

    def _surplus_groups(self, name: str, line_count: int) -> list[str]:
        """Returns a message if the file has groups that no line belongs to."""
        if self._faults.count(name, Fault.DAMAGED_GROUP):
            return []
        expected = line_count - self._faults.count(name, Fault.NO_GROUP)
        with file.blamed(name):
            found = self._roots[name].get_num_objs()
            if found == expected:
                return []
            wanted = set(map(str, range(line_count)))
            extra = [group for group in file.names(self._roots[name]) if group not in wanted]
        return [
            f"{name}: found {found} groups for the {line_count} lines of {self._jsonl_name}; "
            f"no line belongs to {abridged(extra)}. {USE_ANOTHER_FILE}"
        ]


def block_lines(run: Run) -> list[Line]:
    """Returns the lines of a run that `JoinChecker.runs` made."""
    found = read_lines(run, run.detail["lines"], Position(*run.detail["start"]))
    return list(itertools.islice(found, run.detail["count"]))
