"""What kinds of recorded episodes share, whatever files they lie in. See docs/episodes.md.

A kind's reader extends `options.EpisodeOptions`, reads a run as `columns` by path, and returns
`contents.of(columns, self, file_path=...)`. That gives each column a feature (`fields`,
`image_fields`), finds the steps (`timeline`), and cuts them into examples (`examples`, `rlds`).
"""
