"""The code with which a data directory first saw each version of a registered reader.

The first release left that code out of UUIDs, and its runs must keep theirs. So the first code
stays out, and any other goes in.
"""

from runsets.fs import files


def is_first(data_dir: str, builder: str, version: str, code: str, *, dry_run: bool) -> bool:
    """Returns whether this is the first code, and records it if there is none yet.

    `version` and `code` are digests. If two builds record at once, neither's code is the first.
    """
    folder = f"{data_dir}/{builder}/.code"
    system = files.system(folder)
    own = f"{version}-{code}"

    def recorded() -> list[str]:
        return [name for name in system.names(folder) if name.startswith(f"{version}-")]

    found = recorded()
    if found:
        return found == [own]
    if dry_run:
        return True
    system.replace(f"{folder}/{own}", b"")
    return recorded() == [own]
