"""What is at a URL, and removing it. A folder is there if some key starts with its name."""

from runsets.fs import markers, parallel_io, paths
from runsets.fs.bucket import listings, requests

# What marks a folder complete is removed first, so that what is left never passes for whole.
_REMOVAL_ROUNDS = {markers.MANIFEST: 0, markers.RECEIPT: 0, markers.DATASET_INFO: 1}
_OTHER_FILES_ROUND = 2
_LAST_ROUND = 10_000


def is_folder(url: str) -> bool:
    try:
        has_objects = any(page.objects for page in requests.pages(f"{url}/", flat=True, most=1))
    except FileNotFoundError:
        return False
    is_whole_bucket = not requests.key_of(url)
    return has_objects or is_whole_bucket


def is_file(url: str) -> bool:
    if not requests.key_of(url):
        return False
    try:
        return not requests.head(url).key.endswith("/")  # Azure has objects that are folders.
    except FileNotFoundError:
        return False


def is_object(url: str) -> bool:
    try:
        requests.head(url)
    except FileNotFoundError:
        return False
    return True


def exists(url: str) -> bool:
    return is_object(url) or is_folder(url)


def remove(url: str) -> None:
    """Removes an object, or a folder with all in it. It is no error if nothing is there."""
    try:
        names = [name for name, _ in listings.below(url)]
    except FileNotFoundError:
        return
    if not names:
        requests.delete(url)
        return
    rounds: dict[int, list[str]] = {}
    for name in names:
        rounds.setdefault(_removal_round(name), []).append(f"{url}/{name}")
    for number in sorted(rounds):
        parallel_io.for_each(requests.delete, rounds[number])
    if requests.scheme_of(url) == "az":  # In a hierarchical namespace the folder itself remains.
        requests.delete(url)


def _removal_round(name: str) -> int:
    if name.endswith("/") or not name:  # Azure's real folders must be empty: the deepest first.
        return _LAST_ROUND - name.count("/")
    return _REMOVAL_ROUNDS.get(paths.base_name(name), _OTHER_FILES_ROUND)
