"""Telling the user why nothing is happening."""

import logging

LOGGER = logging.getLogger("runsets.progress")


def announce(what: str) -> None:
    """Says what is being waited for."""
    # As a warning, which Python shows on stderr even where logging has not been set up.
    LOGGER.warning("Waiting for %s.", what)
