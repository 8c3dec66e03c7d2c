"""JSON as other programs write it."""

import pytest

from runsets import json_text
from runsets.errors import DataError

pytestmark = pytest.mark.parametrize("parse", [json_text.parse, json_text.parse_large])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('{"名": "≛"}', {"名": "≛"}),
        ("[NaN, -Infinity, -0.0, 1.0, 1]", [float("nan"), float("-inf"), -0.0, 1.0, 1]),
        ("[18446744073709551617]", [2**64 + 1]),
        (r'["caf\udce9.png"]', ["caf\udce9.png"]),
    ],
)
def test_values_are_exact_in_every_encoding(parse, text, value, encoding):
    assert repr(parse(text.encode(encoding), "x")) == repr(value)


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b" \n", "an empty file"), (b"[1,]", "broken JSON"), (b'"caf\xe9"', "can't decode byte 0xe9")],
)
def test_a_fault_names_the_file_and_the_cause(parse, data, cause):
    with pytest.raises(DataError, match=f"^x.json: found .*{cause}"):
        parse(data, "x.json")
