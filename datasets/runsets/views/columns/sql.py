"""A user's SQL: whether it is what was asked for, which fields it names, and what is wrong."""

import dataclasses
import functools
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from runsets import limits, schema
from runsets.errors import UsageError, abridged, suggestion
from runsets.views.columns import arrow_values, database

# With these, the SQL may use fields that it does not name.
_UNNAMED = frozenset(["STAR", "POSITIONAL_REFERENCE", "PIVOT", "SHOW_REF"])
_CHANGING = re.compile(
    r"random|uuid(v\d)?|gen_random_uuid|setseed|now|today|age|ago|transaction_timestamp"
    r"|(get_)?current_\w+|localtime(stamp)?"
)


@dataclasses.dataclass(frozen=True)
class Sql:
    """An expression or a query that parses.

    Attributes:
      label: What messages call it, such as `--exclude-where`.
      references: The dotted names in it, each as its parts.
      uses_all: Whether it may use fields without naming them.
      unstable: What makes its value depend on more than one example, if anything.
    """

    text: str
    label: str
    references: tuple[tuple[str, ...], ...]
    uses_all: bool
    unstable: str | None

    def fields_among(self, fields: Mapping[str, schema.Field]) -> list[str]:
        """Returns the small fields that it may use, or raises if it names a large one."""
        used: set[str] = set()
        uses_all = self.uses_all
        for reference in self.references:
            named = _named(reference, fields) or _named(reference[1:], fields)
            if named and not any(arrow_values.is_small(fields[name]) for name in named):
                raise self.error(
                    f"{_dotted(named[0])} is {fields[named[0]].describe()}, and pictures, bytes "
                    "and large arrays are no columns. In Python, `view.filter` reads any field."
                )
            if not named and reference[-1].lower() == database.TABLE:  # The whole row.
                uses_all = True
            used.update(named)
        if len({name.lower() for name in used}) < len(used):
            raise self.error(
                "it uses fields that differ only in case, which SQL cannot tell apart."
            )
        return [name for name in arrow_values.small(fields) if uses_all or name in used]

    def error(self, problem: str) -> UsageError:
        shown = self.text if len(self.text) <= 200 else f"{self.text[:200]}..."
        return UsageError(f"{self.label} {shown!r}: {problem}")

    def explained(self, error: Exception, fields: Mapping[str, schema.Field]) -> UsageError:
        """Returns our error for DuckDB's."""
        message = str(error).partition("\n\nLINE ")[0]
        quoted = re.search(r'(?:Referenced \w+|find key|column named) "(.+?)"', message)
        for reference in self.references:
            is_meant = quoted and quoted[1].lower() in map(str.lower, reference)
            if is_meant and not _is_whole_name(reference, fields):
                return self.error(_unknown(reference, fields))
        problem = " ".join(re.sub(r"^[\w ]+ Error: ", "", message).split())
        if re.search(r"disabled|extension", problem):
            return self.error(f"SQL here has no files, network or extensions. {problem}")
        return self.error(" ".join([problem, *self._hints(fields)]))

    def _hints(self, fields: Mapping[str, schema.Field]) -> Iterator[str]:
        for name in self.fields_among(fields)[:3]:
            leaf = fields[name].leaf
            yield f"\n  {_dotted(name)} is {fields[name].describe()}."
            if isinstance(leaf, schema.Label) and leaf.names:
                classes = (f"{index} is {word}" for index, word in enumerate(leaf.names))
                yield f"Labels are numbers: {abridged(classes, 20)}."
            if fields[name].shape:
                yield "Test a list with list_contains, list_max, len or [1]."


def expression(text: object, label: str) -> Sql:
    """Returns one expression, such as `metadata.num_instances > 5`, or raises UsageError."""
    return _parsed(_checked_text(text, label), label, is_expression=True)


def query(text: str, label: str) -> Sql:
    """Returns one SELECT statement, or raises UsageError."""
    return _parsed(_checked_text(text, label), label, is_expression=False)


def _checked_text(text: object, label: str) -> str:
    if not isinstance(text, str) or not text.strip():
        raise UsageError(f"{label}: found {text!r:.60}, expected SQL as text.")
    if len(text) > limits.SQL_CHARACTERS:
        raise UsageError(f"{label}: the SQL has over {limits.SQL_CHARACTERS:,} characters.")
    if re.search("[\0\ud800-\udfff]", text):
        raise UsageError(f"{label}: found {text!r:.60}, which is not valid text.")
    return text


@functools.lru_cache(64)
def _parsed(text: str, label: str, *, is_expression: bool) -> Sql:
    bare = Sql(text, label, (), uses_all=False, unstable=None)
    statements = _statements(f"SELECT {text}" if is_expression else text, bare)
    if is_expression and not (len(statements) == 1 and _is_one_value(statements[0]["node"], text)):
        raise bare.error("expected one expression, such as metadata.num_instances > 5.")
    if len(statements) != 1:
        raise bare.error("expected one SELECT statement.")
    nodes = list(_nodes(statements))
    references = [tuple(node["column_names"]) for node in nodes if "column_names" in node]
    return Sql(
        text,
        label,
        references=tuple(dict.fromkeys(references)),
        uses_all=any(map(_uses_unnamed_fields, nodes)),
        unstable=next(filter(None, map(_unstable, nodes)), None),
    )


def _statements(statement: str, sql: Sql) -> list[Any]:
    with database.session() as cursor:
        [(tree,)] = cursor.execute("SELECT json_serialize_sql(?)", [statement]).fetchall()
    try:
        parsed = json.loads(tree)
    except RecursionError as error:
        raise sql.error("it is nested too deeply.") from error
    if not parsed["error"]:
        return list(parsed["statements"])
    if parsed["error_type"] == "parser":
        raise sql.error(f"{parsed['error_message'].rstrip('.')}.")
    raise sql.error("expected one SELECT statement. A dataset cannot be changed with SQL.")


def _is_one_value(node: Mapping[str, Any], text: str) -> bool:
    values = node.get("select_list", ())
    clauses = ("where_clause", "group_expressions", "having", "qualify", "modifiers", "sample")
    return (
        len(values) == 1
        and not values[0]["alias"]
        and node["from_table"]["type"] == "EMPTY"
        and not any(node.get(clause) for clause in clauses)
        and not text.rstrip().endswith((";", ","))
    )


def _nodes(tree: object) -> Iterator[Mapping[str, Any]]:
    waiting = [tree]
    while waiting:
        item = waiting.pop()
        if isinstance(item, dict):
            yield item
            waiting.extend(reversed(item.values()))
        elif isinstance(item, list):
            waiting.extend(reversed(item))


def _uses_unnamed_fields(node: Mapping[str, Any]) -> bool:
    kind = str(node.get("type"))
    if kind == "BASE_TABLE":
        # An alias can stand for the whole row, or rename the columns by their order.
        return bool(node["alias"] or node["column_name_alias"])
    by_name = node.get("using_columns") or node.get("ref_type") == "NATURAL"
    return kind in _UNNAMED or bool(by_name)


def _unstable(node: Mapping[str, Any]) -> str | None:
    if node.get("class") == "WINDOW" or node.get("table_name", "").lower() == database.TABLE:
        return "other examples"
    name = node.get("function_name") or ".".join(node.get("column_names", ()))
    is_call = "function_name" in node or name.lower().startswith(("current_time", "current_date"))
    return name if is_call and _CHANGING.fullmatch(name.lower()) else None


def _named(reference: tuple[str, ...], fields: Mapping[str, schema.Field]) -> list[str]:
    """Returns the fields at or below the longest start of a dotted name that is a path."""
    for end in range(len(reference), 0, -1):
        folder = "/".join(reference[:end]) + "/"
        exact = [name for name in fields if f"{name}/".startswith(folder)]
        found = exact or [name for name in fields if f"{name}/".lower().startswith(folder.lower())]
        if found:
            return found
    return []


def _is_whole_name(reference: tuple[str, ...], fields: Mapping[str, schema.Field]) -> bool:
    folder = "/".join(reference).lower() + "/"
    has_slash = any("/" in part for part in reference)
    return not has_slash and any(f"{name}/".lower().startswith(folder) for name in fields)


def _unknown(reference: tuple[str, ...], fields: Mapping[str, schema.Field]) -> str:
    known = [_dotted(name) for name in arrow_values.small(fields)]
    name = ".".join(reference)
    tail = "." + name.replace("/", ".")
    nested = [each for each in known if f".{each}".endswith(tail)]
    if nested:
        return f"there is no field {name}. Did you mean {' or '.join(nested)}?"
    return f"there is no field {name}. {suggestion(name, known)} Text goes in 'single quotes'."


def _dotted(path: str) -> str:
    return ".".join(key if key.isidentifier() else f'"{key}"' for key in path.split("/"))
