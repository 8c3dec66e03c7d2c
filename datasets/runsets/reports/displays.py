"""Finding the display for a dataset: its own kind's, another kind's, or the general one."""

import logging
from collections.abc import Iterator, Mapping

from runsets import schema
from runsets.display import Display
from runsets.readers import registry


class GeneralDisplay(Display):
    """For fields that no kind recognises."""

    def recognises(self, fields: Mapping[str, schema.Field]) -> bool:
        return True


def find(fields: Mapping[str, schema.Field], kind: str | None) -> Display:
    """Returns the first display that recognises these fields, asking that of `kind` first."""
    for each in _kinds_to_ask(kind):
        display = _recognising(each, fields)
        if display is not None:
            return display
    return GeneralDisplay()


def stamp(display: Display) -> str:
    """Returns what stored statistics say of the display with which they were measured."""
    cls = type(display)
    if cls.__module__.startswith("runsets."):
        return ""  # The files' format version covers our own displays.
    return f"{cls.__name__}:{display.version}"


def _kinds_to_ask(own: str | None) -> Iterator[str]:
    # Lazily, since listing the installed kinds is slow. The dataset's own may not be among them.
    if own is not None and own in registry.kinds():
        yield own
    yield from (kind for kind in registry.kinds() if kind != own)


def _recognising(kind: str, fields: Mapping[str, schema.Field]) -> Display | None:
    try:
        display = registry.reader_class(kind).make_display()
        if display is not None and display.recognises(fields):
            return display
    except Exception as error:  # One broken plug-in must not stop the reports of every dataset.
        logging.getLogger("runsets").warning(
            "The display of the kind %s is not used. Mend or uninstall its package. %s: %s",
            kind,
            type(error).__name__,
            error,
        )
    return None
