"""The option under which HDF5 runs that differ in a field get the same features."""

from runsets.schema import Field

_SECTIONS = ("attributes", "file_attributes")
_RLDS_GROUPS = ("steps", "episode_metadata")


def option(found: Field | None, expected: Field | None, *, steps: bool) -> tuple[str, str] | None:
    """Does the work of `Reader.option_to_unite`."""
    field = found or expected
    assert field
    keys = field.path.split("/")
    if steps and keys[0] in _RLDS_GROUPS:
        keys = keys[1:]
    if keys[0] in _SECTIONS:
        return "attributes", "json"
    if not found or not expected or not found.differs_in_size_from(expected):
        return None
    if not steps:
        return "vary", field.path
    # RLDS has names of its own for a file's outermost groups and arrays, such as `actions`.
    name = keys[-1]
    if len(keys) == 1 or name == "states":
        return "vary", f"{name}*"
    return "vary", f"*/{name}"
