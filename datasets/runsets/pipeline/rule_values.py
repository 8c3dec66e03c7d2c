"""Checking the rules that choose splits, and merging them with inherited ones."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from runsets.arguments import Pairs, listed, pairs
from runsets.errors import UsageError
from runsets.store import layout

if TYPE_CHECKING:
    from runsets.views.columns.sql import Sql


def merge_assign_where(given: Pairs, old: dict[str, str]) -> dict[str, str]:
    """Returns a split by condition. The last that matches wins, and `SPLIT=` forgets a split's."""
    rules = dict(old)
    for split, texts in pairs(given, "assign-where"):
        if not isinstance(split, str) or not layout.SPLIT_NAME.fullmatch(split):
            raise _lacks_split(split)
        for text in listed(texts):
            if text == "":
                rules = {other: place for other, place in rules.items() if place != split}
                continue
            rule = _checked(text, "--assign-where")
            # In `size=5` the user has left out the split, and 5 would be true of every run.
            if not rule.references and rule.text.lower() not in ("true", "false"):
                raise _lacks_split(f"{split}={text}")
            rules.pop(rule.text, None)
            rules[rule.text] = split
    return rules


def merge_exclude_where(given: str | Sequence[str], old: tuple[str, ...]) -> tuple[str, ...]:
    """Returns the conditions. An empty one forgets those before it."""
    rules: list[str] = list(old)
    for text in listed(given):
        if text == "":
            rules.clear()
        else:
            rules.append(_checked(text, "--exclude-where").text)
    return tuple(dict.fromkeys(rules))


def merge_hold(given: Pairs, old: dict[str, int]) -> dict[str, int]:
    numbers = dict(old)
    for split, number in pairs(given, "hold"):
        if not re.fullmatch(r"[0-9]{0,12}", str(number).strip()):
            raise UsageError(
                f"--hold: found {number!r:.60} for {split}, expected a whole number of groups, "
                "as in test=20."
            )
        numbers[layout.check_split_name(split)] = int(str(number).strip() or 0)
    return {split: number for split, number in numbers.items() if number}


def balance_by(given: str) -> str | None:
    return None if given == "" else _checked(given, "--balance-by").text


def _lacks_split(found: object) -> UsageError:
    return UsageError(
        f"--assign-where: found {found!r:.60}, expected a split's name and then a condition, as "
        "in 'test=metadata.num_instances > 5'."
    )


def _checked(text: object, flag: str) -> "Sql":
    from runsets.views.columns import sql  # It imports DuckDB, which most builds do without.

    rule = sql.expression(text.strip() if isinstance(text, str) else text, flag)
    if rule.unstable:
        raise rule.error(
            f"it depends on {rule.unstable}, so a later build could move published runs. Use only "
            "the example's own fields."
        )
    return rule
