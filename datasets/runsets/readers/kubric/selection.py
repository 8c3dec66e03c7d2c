"""The options that choose frames and pixels, parsed and applied."""

import re

from runsets.errors import DataError, UsageError


def parse_size(text: str) -> tuple[int, int]:
    """Returns (height, width) from `HxW`, or from one number for a square."""
    match = re.fullmatch(r"([1-9][0-9]*)(?:[xX]([1-9][0-9]*))?", str(text))
    if not match:
        raise UsageError(f"Option size: found {text!r}, expected HEIGHTxWIDTH, such as 128x128.")
    return int(match[1]), int(match[2] or match[1])


def parse_frames(text: str) -> slice:
    """Returns the slice that `START:STOP` or `START:STOP:STEP` spells."""
    match = re.fullmatch(r"(-?[0-9]+)?:(-?[0-9]+)?(?::([1-9][0-9]*)?)?", str(text))
    if not match:
        raise UsageError(
            f"Option frames: found {text!r}, expected START:STOP or START:STOP:STEP "
            "with a positive step, such as 0:24:2."
        )
    start, stop, step = (int(part) if part else None for part in match.groups())
    return slice(start, stop, step)


def downscale(rendered: tuple[int, int], size: str | None) -> int:
    """Returns the whole factor that takes the rendered (height, width) to `size`."""
    if size is None:
        return 1
    height, width = rendered
    wanted_height, wanted_width = parse_size(size)
    factor = height // wanted_height
    if (wanted_height * factor, wanted_width * factor) != rendered:
        factors = [each for each in range(1, 17) if height % each == 0 and width % each == 0]
        fitting = ", ".join(f"{height // each}x{width // each}" for each in factors)
        raise DataError(
            f"size: found frames of {height}x{width}, expected one whole multiple of "
            f"{wanted_height}x{wanted_width} on both axes. Sizes that fit: {fitting}."
        )
    return factor


def kept_frames(count: int, frames: str | None) -> range:
    """Returns the numbers of the frames that the option keeps, out of `count`."""
    kept = range(count)[parse_frames(frames or ":")]
    if not kept:
        raise DataError(
            f"frames={frames} keeps none of the run's {count} frames. Choose a range inside them."
        )
    return kept


def clips(kept: range, length: int, *, keep_short: bool, warnings: list[str]) -> list[range]:
    """Cuts frames into clips. Each clip's `stop` is where its stretch of time ends."""
    starts = kept[::length]
    cut = [range(start, min(start + starts.step, kept.stop), kept.step) for start in starts]
    if keep_short or len(cut[-1]) == length:
        return cut
    remedy = "Choose a length that divides them, or keep short clips with `--option vary=length`."
    if len(cut) == 1:
        raise DataError(f"clip: found {len(kept)} frames, expected at least {length}. {remedy}")
    warnings.append(
        f"clip={length} leaves out the last {len(cut[-1])} of {len(kept)} frames. {remedy}"
    )
    return cut[:-1]
