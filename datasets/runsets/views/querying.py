"""SQL on a whole snapshot."""

import pyarrow as pa

from runsets.fs import files
from runsets.views import view
from runsets.views.columns import queries


def query(dataset: files.PathLike, sql: str, *, data_dir: files.PathLike | None = None) -> pa.Table:
    """Returns the result of a SELECT in DuckDB's SQL, in which the dataset is `examples`.

    That table has the columns of `view.to_arrow`, and `split`.

    Example:
        sizes = runsets.query("scenes", "SELECT split, count(*) FROM examples GROUP BY split")
        print(sizes.to_pylist())

    Args:
      dataset: As for `runsets.open`.
      sql: One statement. It can reach no file, network or extension.
      data_dir: Where datasets live. By default $TFDS_DATA_DIR, else ~/tensorflow_datasets.
    """
    return queries.query(view.open(dataset, data_dir=data_dir)._examples, sql)
