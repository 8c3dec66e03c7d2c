"""`runsets query`."""

import decimal

import click

import runsets
from runsets.cli import output


@click.command(epilog=output.DATASET_HELP)
@output.dataset
@click.argument("sql")
@output.common
def query(dataset: str, sql: str, data_dir: str | None, as_json: bool) -> None:
    """Print the result of a SELECT on the table `examples`.

    \b
    runsets query scenes "SELECT split, avg(metadata.num_instances) FROM examples GROUP BY split"
    """
    table = runsets.query(dataset, sql, data_dir=data_dir)
    columns = [map(_plain, column.to_pylist()) for column in table.columns]
    rows = list(zip(*columns, strict=True))
    if as_json:
        output.print_json([dict(zip(table.column_names, row, strict=True)) for row in rows])
    else:
        output.show(output.table([list(map(_cell, row)) for row in (table.column_names, *rows)]))


def _plain(value: object) -> object:
    """Returns a value as JSON can hold it. DuckDB gives sums of integers as decimals."""
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, decimal.Decimal):
        return int(value) if value == int(value) else float(value)
    return value if isinstance(value, str | int | float | None) else str(value)


def _cell(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return f"{value:.7g}"
    if isinstance(value, list):
        return f"[{', '.join(map(_cell, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_cell(key)}: {_cell(item)}" for key, item in value.items()) + "}"
    return "NULL" if value is None else str(value).lower()
