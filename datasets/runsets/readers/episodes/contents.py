"""The way in for every kind of episode: columns by path become a run's examples."""

from collections.abc import Collection, Mapping

from runsets.errors import DataError
from runsets.readers.episodes import examples, fields, image_fields, picture_forms, rlds
from runsets.readers.episodes.columns import Column
from runsets.readers.episodes.episode import Episode
from runsets.readers.episodes.fields import Field
from runsets.readers.episodes.options import EpisodeOptions
from runsets.readers.episodes.path_patterns import drop_warnings, matches
from runsets.readers.reader import Contents


def of(
    columns: Mapping[str, Column | Field],
    options: EpisodeOptions,
    *,
    file_path: str,
    static: Collection[str] = (),
) -> Contents:
    """Returns one episode's examples, in the form that the options ask for.

    Example:
      def read(self, run):
          columns = {"action": Column.of(actions), "lang": fields.of_text("Lift the cube")}
          return contents.of(columns, self, file_path=run.name)

    Args:
      columns: By path, with time first. Give a `Field` where the feature is settled already, as
        `image_fields.of_frames` does for a video. What `drop` names is never read.
      options: The reader.
      file_path: What RLDS's `episode_metadata/file_path` says.
      static: The paths whose first axis is not time. Scalars need not be listed.
    """
    kept = {path: each for path, each in columns.items() if not matches(path, options.drop)}
    timed_fields: dict[str, Field] = {}
    static_fields: dict[str, Field] = {}
    for path, column in kept.items():
        field = column if isinstance(column, Field) else field_of(path, column, options)
        is_static = field.is_single or path in static or matches(path, options.static)
        group = static_fields if is_static else timed_fields
        group[unreserved(path, kept, ("origin",))] = field
    found = cut(Episode(timed_fields, static_fields), options, file_path=file_path)
    found.warnings.extend(drop_warnings(options.drop, columns.keys() - kept.keys(), kept))
    return found


def cut(episode: Episode, options: EpisodeOptions, *, file_path: str) -> Contents:
    """Does the second half of `of`, for a kind that gathers its episodes itself."""
    if options.steps:
        return rlds.steps(episode, clip=options.clip, file_path=file_path)
    if options.clip:
        return examples.clips(episode, options.clip)
    return examples.whole(episode)


def field_of(
    path: str,
    column: Column,
    options: EpisodeOptions,
    *,
    holds_files: bool = False,
    rows_apart: bool = False,
    is_one_picture: bool = False,
) -> Field:
    """Returns the field that stores a column: pictures as pictures, and all else as it is.

    With `holds_files` each row must be a JPEG or PNG. With `rows_apart` each is an example. With
    `is_one_picture` the first axis is a height.
    """
    vary = matches(path, options.vary)
    if matches(path, options.pictures):
        is_single = picture_forms.is_one(column) and not rows_apart
        if matches(path, options.static):  # Three axes are then channels, height and width.
            is_single = picture_forms.is_one(column) or len(column.shape) == 3
        frames = picture_forms.as_frames(path, column, is_single=is_single)
        field = _of_rows(path, frames, options, holds_files=False, rows_apart=rows_apart)
        return picture_forms.first_of(field) if is_single else field
    if is_one_picture:
        return picture_forms.of_one(column, vary=vary)
    return _of_rows(path, column, options, holds_files=holds_files, rows_apart=rows_apart)


def _of_rows(
    path: str, column: Column, options: EpisodeOptions, *, holds_files: bool, rows_apart: bool
) -> Field:
    vary = matches(path, options.vary)
    if options.images and (holds_files or image_fields.holds_files(column)):
        # The frames of one example are read as one array, unless each is a step of its own.
        vary_by_row = vary and (rows_apart or options.steps)
        swap = bool(options.swap_red_blue)
        return image_fields.of_files(
            path, column, vary=vary, vary_by_row=vary_by_row, swap_red_blue=swap
        )
    # A trainer can decode PNG, but not zlib.
    as_png = (
        picture_forms.is_read_by_pillow(column) or options.steps or matches(path, options.pictures)
    )
    if options.images and as_png and image_fields.holds_pixels(column):
        return image_fields.of_pixels(column, vary=vary)
    # With `vary` the array is compressed whole. Trainers need the numbers in `steps` plain.
    if options.images and not vary and not options.steps and picture_forms.holds_planes(column):
        return picture_forms.of_planes(column)
    return fields.of_array(column, vary=vary)


def unreserved(path: str, paths: Collection[str], reserved: Collection[str]) -> str:
    """Returns a path, with the prefix `source_` if it starts with a name that we need."""
    if path.partition("/")[0] not in reserved:
        return path
    renamed = f"source_{path}"
    if any(other == renamed or other.startswith(f"{renamed}/") for other in paths):
        raise DataError(f"{renamed}: the name is needed for {path}")
    return renamed
