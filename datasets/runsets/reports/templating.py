"""The templates. All that goes into an HTML one is escaped."""

import functools

import jinja2

from runsets.display.wording import clipped, clipped_inside
from runsets.errors import abridged, byte_size, count


def render(name: str, /, **values: object) -> str:
    return _environment().get_template(name).render(values)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("runsets.reports"),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(bytes=byte_size, of=count, digits="{:,}".format)
    environment.filters.update(abridged=abridged, clipped=clipped, clipped_inside=clipped_inside)
    environment.filters.update(percent=_percent)
    return environment


def _percent(share: float) -> str:
    """Returns a share in whole percent, without the sign, and never as none or all if it is not."""
    if 0 < share < 0.01:
        return "<1"
    return ">99" if 0.99 < share < 1 else f"{100 * share:.0f}"
