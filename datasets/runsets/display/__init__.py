"""What a kind's fields mean, for pictures and reports. See docs/writing-a-reader.md.

A reader's `make_display` returns a `Display`, which answers with the plain values defined here.
Nothing in this package draws: `runsets.reports` does.
"""

from runsets.display.example import Example
from runsets.display.hook import NO_OBJECTS, Box, Boxes, Display, Finding
from runsets.display.layers import Layer, Role
from runsets.display.scene import LineType, MapLine, Scene, Signal, SignalColour, UserType

__all__ = [
    "NO_OBJECTS",
    "Box",
    "Boxes",
    "Display",
    "Example",
    "Finding",
    "Layer",
    "LineType",
    "MapLine",
    "Role",
    "Scene",
    "Signal",
    "SignalColour",
    "UserType",
]
