"""Video files, for every kind that has them.

`container` opens a file, `spans` finds its frames without decoding them, and `frames` decodes them:

    span = spans.whole(VideoFile.of(run, "wrist.mp4"))
    field = frames.field(span)  # For `episodes.contents.of`.

This module imports nothing, so that a driver can ask what a video is called.
"""

ENDINGS = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ogv", ".wmv")
