"""The token features that r2c extracts for VCR: which arrays a line has, and reading them."""

from collections.abc import Iterator, Set

import numpy as np
from h5py import h5d, h5g, h5s, h5t

from runsets import limits, schema
from runsets.errors import DataError, abridged
from runsets.readers.hdf5 import file
from runsets.readers.hdf5.jsonl.faults import Fault, Misfit
from runsets.readers.hdf5.vcr.file_names import TOKEN_FILE
from runsets.readers.hdf5.vcr.questions import CHOICES, Lengths

_MOST_WIDTH = 2**20


class TokenFile:
    """One `<name>_<mode>_<split>.h5`.

    Attributes:
      feature_name: The `<name>`, which the files of both modes share.
      width: The numbers for one token. Unless given, the first array checked settles it.
      dtype: Their dtype, settled likewise.
    """

    def __init__(self, file_name: str, width: int = 0, dtype: str | None = None) -> None:
        match = TOKEN_FILE.fullmatch(file_name)
        assert match
        self.file_name = file_name
        self.feature_name = match["name"]
        self.width = width
        self.dtype = dtype
        self._holds_answers = match["mode"] == "answer"
        self._holds_contexts = "endingonly" not in self.feature_name
        self._hdf5_type = h5t.py_create(np.dtype(dtype)) if dtype else None

    def features(self) -> dict[str, schema.Feature]:
        """Returns every array that a line of any split can have."""
        zeros = [0] * CHOICES
        labelled = self.expected(Lengths(0, zeros, zeros, right_answer=0))
        unlabelled = self.expected(Lengths(0, zeros, zeros, right_answer=None))
        feature = schema.Tensor((None, self.width), self.dtype, "bytes")
        return dict.fromkeys(labelled | unlabelled, feature)

    def expected(self, lengths: Lengths) -> dict[str, int]:
        """Returns the names of a line's arrays, with their lengths."""
        choices = {}
        contexts = {}
        for name, context_length, choice_length in self._choices(lengths):
            choices[f"answer_{name}"] = choice_length
            contexts[f"ctx_{name}"] = context_length
        return choices | contexts if self._holds_contexts else choices

    def check(self, expected: dict[str, int], group: file.Node) -> None:
        """Raises Misfit unless a group holds just these arrays, of these lengths."""
        hard_link_addresses = dict(file.children(group)) if file.is_group(group) else {}
        if hard_link_addresses.keys() != expected.keys():
            raise _other_datasets(hard_link_addresses.keys(), expected.keys())
        for name, length in expected.items():
            if hard_link_addresses[name]:
                dataset = h5d.open(group, name.encode())
            else:
                dataset = file.find(group, name)
            self._check_array(name, dataset, length)

    def read(self, root: file.Node, index: int, expected: dict[str, int]) -> dict[str, bytes]:
        """Returns the bytes of each array in a group that has passed `check`."""
        group = h5g.open(root, str(index).encode())
        found = {}
        for name, length in expected.items():
            array = np.zeros((length, self.width), self.dtype)
            # Given the buffer's own shape, HDF5 refuses a dataset that has changed since.
            space = h5s.create_simple(array.shape)
            h5d.open(group, name.encode()).read(space, h5s.ALL, array, self._hdf5_type)
            found[name] = array.tobytes()
        return found

    def _choices(self, lengths: Lengths) -> Iterator[tuple[str, int, int]]:
        """Yields each choice's name, the length of its context, and its own length."""
        if self._holds_answers:
            for choice, length in enumerate(lengths.answers):
                yield f"answer{choice}", lengths.question, length
            return
        if lengths.right_answer is None:
            # Without a label, the rationales follow each answer in turn.
            answers = {f"rationale{answer}": answer for answer in range(CHOICES)}
        else:
            answers = {"rationale": lengths.right_answer}
        for prefix, answer in answers.items():
            for choice, length in enumerate(lengths.rationales):
                yield f"{prefix}{choice}", lengths.question + lengths.answers[answer], length

    def _check_array(self, name: str, dataset: file.Node, length: int) -> None:
        if dataset.get_offset() is None:
            file.check_local(dataset)
            if length and dataset.get_space_status() != h5d.SPACE_STATUS_ALLOCATED:
                raise Misfit(Fault.UNFILLED_ARRAY, f"{name} was created and never written")
        shape: tuple[int, ...] = dataset.shape or ()
        if self.dtype is None and len(shape) == 2:
            self._settle_type(name, dataset)
        if not self._fits_type(dataset, shape, length):
            found = f"{dataset.dtype.name}{list(shape)}"
            expected = f"{self.dtype}[{length}, {self.width}]" if self.dtype else "two axes"
            raise Misfit(Fault.OTHER_TYPE, f"{name} is {found}, expected {expected}")
        if shape[0] != length:
            raise Misfit(Fault.OTHER_LENGTHS, f"{name} has {shape[0]} rows for {length} tokens")

    def _fits_type(self, dataset: file.Node, shape: tuple[int, ...], length: int) -> bool:
        if shape[1:] != (self.width,):
            return False
        if dataset.get_type().equal(self._hdf5_type):
            return True
        # Another byte order has the same name, and reading converts it.
        return bool(dataset.dtype.name == self.dtype) and shape[0] == length

    def _settle_type(self, name: str, dataset: file.Node) -> None:
        dtype = dataset.dtype.name
        if dtype not in schema.DTYPES:
            raise DataError(f"{name} is {dtype}, expected numbers")
        limits.check(f"{name}: numbers for one token", dataset.shape[1], _MOST_WIDTH)
        self.width = dataset.shape[1]
        self.dtype = dtype
        self._hdf5_type = h5t.py_create(np.dtype(dtype))


def _other_datasets(found: Set[str], expected: Set[str]) -> Misfit:
    faults = []
    if expected - found:
        faults.append(f"lacks {abridged(sorted(expected - found), 3)}")
    if found - expected:
        faults.append(f"has {abridged(sorted(found - expected), 3)}")
    return Misfit(Fault.OTHER_DATASETS, f"the group {' and '.join(faults)}")
