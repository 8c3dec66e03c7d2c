"""The ways in which a group can fail to fit its line, gathered over a whole JSONL file."""

import dataclasses
import enum

from runsets.errors import abridged, plural

USE_ANOTHER_FILE = "Use the file that was made from these lines, or extract the features again."


class Fault(enum.Enum):
    """Each value is what a message says was found."""

    NO_FILE = "no file"
    NO_GROUP = "no group"
    EMPTY_GROUP = "an empty group"
    DAMAGED_GROUP = "a damaged group"
    REFUSED_GROUP = "a group that is not read"
    OTHER_DATASETS = "other datasets than expected"
    UNFILLED_ARRAY = "an unfilled array"
    OTHER_TYPE = "another type of array"
    OTHER_LENGTHS = "other lengths than the sentences"


_REMEDIES = {
    Fault.NO_GROUP: USE_ANOTHER_FILE,
    Fault.EMPTY_GROUP: "The extraction stopped early; run it again.",
    Fault.DAMAGED_GROUP: "Download or copy the file again.",
    Fault.OTHER_LENGTHS: (
        f"The lines were edited, filtered or reordered after the extraction. {USE_ANOTHER_FILE}"
    ),
}


class Misfit(Exception):
    """A group does not fit its line. `case` describes this instance of the fault."""

    def __init__(self, fault: Fault, case: str) -> None:
        super().__init__(fault, case)
        self.fault = fault
        self.case = case


@dataclasses.dataclass
class _Span:
    first: int
    last: int

    def __str__(self) -> str:
        return f"{self.first}-{self.last}" if self.first < self.last else str(self.first)


@dataclasses.dataclass
class _Occurrences:
    first_case: str
    spans: list[_Span]

    @property
    def count(self) -> int:
        return sum(span.last - span.first + 1 for span in self.spans)


class FaultLog:
    """The lines at which each file has each fault."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, Fault], _Occurrences] = {}

    def add(self, file_name: str, fault: Fault, number: int, case: str) -> None:
        """Notes a fault at a line. Line numbers must come in order."""
        found = self._found.get((file_name, fault))
        if found is None:
            self._found[file_name, fault] = _Occurrences(case, [_Span(number, number)])
        elif number <= found.spans[-1].last + 1:
            found.spans[-1].last = number
        else:
            found.spans.append(_Span(number, number))

    def count(self, file_name: str, fault: Fault) -> int:
        """Returns the number of lines at which a file has a fault."""
        found = self._found.get((file_name, fault))
        return found.count if found else 0

    def messages(self, jsonl_name: str, line_count: int) -> list[str]:
        """Returns one message for each file and fault."""
        messages = []
        for (file_name, fault), found in self._found.items():
            message = (
                f"{file_name}: found {fault.value} for {found.count} of the {line_count} lines of "
                f"{jsonl_name}: {plural(found.count, 'line')} {abridged(found.spans, 10)}. "
                f"At line {found.spans[0].first}, {found.first_case}."
            )
            if fault in _REMEDIES:
                message += f" {_REMEDIES[fault]}"
            messages.append(message)
        return messages
