"""The templates. All that goes into an HTML one is escaped."""

import functools

import jinja2

from runsets.display.wording import clipped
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
    environment.filters.update(abridged=abridged, clipped=clipped)
    return environment
