"""Progress on stderr: a bar on a terminal, and a line now and then in a log."""

import contextlib
import datetime
import sys
import time
from collections.abc import Callable, Iterator

_LOG_SECONDS = 15


@contextlib.contextmanager
def track(title: str, total: int, unit: str, *, show: bool) -> Iterator[Callable[[], None]]:
    """Gives a function to call each time one of `total` items is done."""
    if not show or not total:
        yield lambda: None
        return
    start = logged = time.monotonic()
    done = 0

    def describe() -> str:
        rate = done / max(time.monotonic() - start, 1e-6)
        left = datetime.timedelta(seconds=round((total - done) / rate)) if rate else "?"
        return f"{done}/{total} {unit}, {rate:.1f} {unit}/s, {left} left"

    def log() -> None:
        nonlocal done, logged
        done += 1
        # A short phase is worth a line only if it counts what the user knows.
        closes = done == total and (unit in ("runs", "files") or logged != start)
        if closes or time.monotonic() - logged > _LOG_SECONDS:
            logged = time.monotonic()
            print(f"{title}: {describe()}", file=sys.stderr, flush=True)

    if not sys.stderr.isatty():
        yield log
        return
    from rich import console, progress

    columns = ("{task.description}", progress.BarColumn(), "{task.fields[state]}")
    with progress.Progress(*columns, console=console.Console(stderr=True)) as bar:
        task = bar.add_task(title, total=total, state=describe())

        def advance() -> None:
            nonlocal done
            done += 1
            bar.update(task, completed=done, state=describe())

        yield advance
