"""What is read straight from the file is what the library reads, or else is left to it."""

import io

import h5py
import numpy as np
import pytest
from h5py import h5d, h5s, h5t

from runsets.readers.hdf5.plain_datasets import PlainDatasets

VALUES = np.arange(12.0).reshape(4, 3)


def written(write, **settings):
    """Returns the bytes of a file that has the datasets `model` and `other`."""
    with h5py.File(buffer := io.BytesIO(), "w", **settings) as file:
        write(file)
    return buffer.getvalue()


def taught(data, changed=None):
    """Returns a function that reads `other`, from the changed bytes if any, and its address."""
    with h5py.File(io.BytesIO(data)) as file:
        model, other = (file.id.links.get_info(name).u for name in (b"model", b"other"))
        plain = PlainDatasets(io.BytesIO(changed or data))
        plain.learn(model, file["model"].id, file["model"][()])
    return plain.read(other, most_bytes=2**20), other


def pair(model=VALUES, other=VALUES, **settings):
    def write(file):
        file.create_dataset("model", data=model, track_times=True)
        file.create_dataset("other", data=other, **{"track_times": True} | settings)

    return write


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "u8", "f2", "f4", "f8"])
@pytest.mark.parametrize("shape", [(5,), (7, 2), (2, 3, 4)])
def test_a_dataset_of_another_length_is_read_exactly(dtype, shape):
    other = np.random.default_rng(0).uniform(0, 99, shape).astype(dtype)
    found, _ = taught(written(pair(np.ones([1] * len(shape), dtype), other)))
    np.testing.assert_array_equal(found, other, strict=True)
    assert found.flags.writeable


def with_attribute(file):
    pair()(file)
    file["other"].attrs["unit"] = 1


def never_written(file):
    file["model"] = VALUES
    file.create_dataset("other", VALUES.shape, VALUES.dtype)


def odd_floats(file):
    odd = h5t.IEEE_F32LE.copy()
    odd.set_ebias(126)
    for name in (b"model", b"other"):
        dataset = h5d.create(file.id, name, odd, h5s.create_simple(VALUES.shape))
        dataset.write(h5s.ALL, h5s.ALL, VALUES)


@pytest.mark.parametrize(
    ("write", "settings"),
    [
        (pair(other=VALUES.astype("i8")), {}),
        (pair(other=VALUES.astype(">f8")), {}),
        (pair(other=VALUES.ravel()), {}),
        (pair(other=VALUES[:0]), {}),
        (pair(other=np.zeros((2**16, 3))), {}),
        (pair(compression="gzip"), {}),
        (pair(maxshape=(None, 3)), {}),
        (with_attribute, {}),
        (never_written, {}),
        (odd_floats, {}),
        (pair(), {"libver": "latest"}),
        (pair(), {"userblock_size": 512}),
    ],
)
def test_anything_else_is_left_to_the_library(write, settings):
    assert taught(written(write, **settings))[0] is None


def test_a_file_that_ends_inside_the_values_is_left_to_the_library():
    data = written(pair())
    assert data.endswith(VALUES.tobytes())
    assert taught(data, data[:-1])[0] is None


def test_a_damaged_header_gives_no_values_that_the_library_would_not():
    data = written(pair())
    _, address = taught(data)
    read = 0
    for at in range(address, address + 272):
        for bit in (1, 8, 128):
            changed = data[:at] + bytes([data[at] ^ bit]) + data[at + 1 :]
            found, _ = taught(data, changed)
            if found is not None:
                read += 1
                with h5py.File(io.BytesIO(changed)) as file:
                    assert found.tobytes() == file["other"][()].tobytes(), at - address
    assert 0 < read < 3 * 272
