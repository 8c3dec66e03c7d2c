"""The `kubric` kind."""

from runsets.readers.kubric import typed_option
from runsets.readers.kubric.render_reader import RenderReader
from runsets.readers.reader import Contents
from runsets.readers.runs import Run


class KubricReader(RenderReader):
    """Any Kubric worker's output, with nothing left out.

    Attributes:
      typed: The worker's own keys to make features of, each as `PATH[:DTYPE[:SHAPE]]`.
    """

    kind = "kubric"

    typed: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        for text in self.typed:
            typed_option.parse(text)

    def read(self, run: Run) -> Contents:
        from runsets.readers.kubric.conversion import lossless

        return lossless.convert(run, self, self.typed)
