"""Compression filters: those of h5py and of hdf5plugin are read, and any other is named."""

from h5py import h5d, h5p, h5z

from runsets.readers.hdf5.unstorable import UnstorableError


def require(dataset: h5d.DatasetID, properties: h5p.PropDCID) -> None:
    """Loads the filters that a dataset needs, or raises UnstorableError."""
    for place in range(properties.get_nfilters()):
        number, _, _, name = properties.get_filter(place)
        if _is_available(number) or not _is_applied(dataset, place):
            continue
        called = f" ({name.decode(errors='replace')!r:.40})" if name else ""
        raise UnstorableError(
            f"found the compression filter {number}{called}, which neither h5py nor hdf5plugin "
            "has. Set HDF5_PLUGIN_PATH to a folder with its plug-in, or save the file with gzip"
        )


def _is_available(number: int) -> bool:
    if not h5z.filter_avail(number):
        import hdf5plugin  # noqa: F401  Importing it registers its filters.

    return bool(h5z.filter_avail(number))


def _is_applied(dataset: h5d.DatasetID, place: int) -> bool:
    """A writer skips an optional filter that it lacks, and notes that in each chunk."""

    def has_it(chunk: h5d.StoreInfo) -> bool | None:
        return None if chunk.filter_mask & (1 << place) else True

    return bool(dataset.chunk_iter(has_it))
