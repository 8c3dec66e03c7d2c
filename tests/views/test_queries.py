"""`where`, `to_arrow`, `statistics` and `query` agree with plain Python and NumPy on a list."""

import http.server
import json
import pickle
import random
import threading

import numpy as np
import pytest

import kubric_samples
import runsets
from runsets import schema
from runsets.cli import main
from runsets.views.columns import database, held_columns, run_columns, statistics
from view_checks import STORES

FEATURES = {
    "n": schema.Tensor((), "int64"),
    "kind": schema.Label(["cube", "ball", "cone"]),
    "text": schema.Text(),
    "flag": schema.Tensor((), "bool"),
    "meta": {"half": schema.Tensor((), "float16"), "big": schema.Tensor((), "uint64")},
    "steps": schema.Sequence(
        {"action": schema.Tensor((3,), "float32"), "reward": schema.Tensor((), "float64")}
    ),
    "boxes": schema.Sequence(schema.Sequence(schema.Tensor((2,), "int32"))),
    "extra": schema.Sequence(schema.Text()),
    "picture": schema.Image((4, 4, 3)),
}
# Each gives SQL, and the same in Python, for a number from 0 to 9.
TESTS = [
    lambda k: (f"n % 10 >= {k}", lambda e: e["n"] % 10 >= k),
    lambda k: (f"kind = {k % 3}", lambda e: e["kind"] == k % 3),
    lambda k: (f"text LIKE '%''{k}%'", lambda e: f"'{k}" in e["text"]),
    lambda k: ("flag", lambda e: e["flag"]),
    lambda k: (f"meta.half < {k / 8}", lambda e: e["meta"]["half"] < k / 8),
    lambda k: (f"Meta['big'] > {2**63 + k}", lambda e: int(e["meta"]["big"]) > 2**63 + k),
    lambda k: (f"len(steps.reward) > {k % 5}", lambda e: len(e["steps"]["reward"]) > k % 5),
    lambda k: (
        f"len([a FOR a IN examples.steps.action IF a[2] > {k / 8}]) > 0",
        lambda e: (e["steps"]["action"][:, 1] > k / 8).any(),
    ),
    lambda k: (
        f"{k} IN flatten(flatten(boxes))",
        lambda e: any(k in np.ravel(row) for row in e["boxes"]),
    ),
    lambda k: (
        f"list_contains([(x ->> 'size')::INT FOR x IN extra], {k})",
        lambda e: any(json.loads(text)["size"] == k for text in e["extra"]),
    ),
    lambda k: (f"origin.run = 'r{k % 5}'", lambda e: e["origin"]["run"] == f"r{k % 5}"),
]


def example(n, rng):
    steps = rng.integers(5)
    return {
        "n": n,
        "kind": int(rng.integers(3)),
        "text": f"é'{rng.integers(100)}",
        "flag": rng.random() < 0.5,
        "meta": {"half": np.float16(rng.random()), "big": np.uint64(2**63 + n % 11)},
        "steps": {
            "action": rng.normal(size=(steps, 3)).astype(np.float32),
            "reward": 1e6 + rng.random(steps),
        },
        "boxes": [
            rng.integers(10, size=(size, 2), dtype="i4") for size in rng.integers(3, size=n % 3)
        ],
        "extra": [
            json.dumps({"size": int(size), "x": np.nan}) for size in rng.integers(10, size=2)
        ],
        "picture": rng.integers(256, size=(4, 4, 3), dtype=np.uint8),
    }


def write(data_dir, **store):
    rng = np.random.default_rng(0)
    numbers = iter(range(1000))
    for run, size in enumerate((40, 1, 90, 7, 30)):
        examples = [example(next(numbers), rng) for _ in range(size)]
        split = "test" if run % 2 else "train"
        arguments = {"run": f"r{run}", "split": split, "features": FEATURES, **store}
        runsets.write("things", examples, data_dir=data_dir, **arguments)
    return runsets.open("things", data_dir=data_dir)


@pytest.fixture(scope="module", params=STORES, ids=lambda store: "-".join(store.values()))
def each_store(request, tmp_path_factory):
    return write(tmp_path_factory.mktemp("store"), **request.param)


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("things")
    write(folder)
    return folder


@pytest.fixture
def view(data_dir):
    return runsets.open("things", data_dir=data_dir)


@pytest.fixture(params=["streamed", "held"])
def memory(request, monkeypatch):
    """Runs a test also as if the data were far too large for memory."""
    held_columns.clear()
    if request.param == "streamed":
        monkeypatch.setattr(held_columns, "MOST_BYTES", 0)
        monkeypatch.setattr(run_columns, "BLOCK_BYTES", 4000)
        monkeypatch.setattr(statistics, "_VALUES_AT_ONCE", 30)


def condition(rng, depth=2):
    if not depth or rng.random() < 0.4:
        return rng.choice(TESTS)(rng.randrange(10))
    (a, first), (b, second) = condition(rng, depth - 1), condition(rng, depth - 1)
    return rng.choice(
        [
            (f"({a}) AND ({b})", lambda e: first(e) and second(e)),
            (f"({a}) OR NOT ({b}) -- a comment", lambda e: first(e) or not second(e)),
        ][: 1 + (depth == 2)]
    )


def rearranged(view, rng):
    picks = [rng.randrange(len(view)) for _ in range(60)]
    return rng.choice(
        [
            view,
            view[rng.randrange(50) :: rng.choice([1, 3, -1])],
            view[picks],
            view[:0],
            runsets.concat([view[100:], view[picks]]),
            runsets.mix([view[:3], view[50:]], seed=1, length=200),
        ]
    )


def plain(value):
    if isinstance(value, dict):
        return {key: plain(child) for key, child in value.items() if key != "picture"}
    if isinstance(value, list):
        return list(map(plain, value))
    return value if isinstance(value, str) else value.tolist()


def test_where_and_to_arrow_equal_plain_python(each_store, memory):
    rng = random.Random(0)
    for _ in range(15):
        view = rearranged(each_store, rng)
        examples = list(view)
        for _ in range(2):
            text, holds = condition(rng)
            view, examples = view.where(text), [each for each in examples if holds(each)]
            assert list(view["n"]) == [each["n"] for each in examples], text
        assert view.to_arrow().to_pylist() == plain(examples)


@pytest.mark.parametrize("path", ["steps/action", "steps/reward", "boxes", "n", "flag", "picture"])
def test_statistics_equal_numpys(view, memory, path):
    for part in (view, view[100:3:-2], view.where("n = 5 OR n = 8")):
        shape = schema.fields(FEATURES)[path].leaf.shape[-1:]
        rows = [row for value in part[path] for row in (value if path == "boxes" else [value])]
        values = np.concatenate([np.reshape(row, (-1, *shape)) for row in rows]).astype(float)
        found = part.statistics(path)
        expected = {name: getattr(values, name)(axis=0) for name in ("mean", "std", "min", "max")}
        expected["q01"], expected["q99"] = np.quantile(values, [0.01, 0.99], axis=0)
        assert dict(found).keys() == {*expected, "count"}
        assert found.count == len(values)
        for name, wanted in expected.items():
            assert np.shape(found[name]) == shape
            np.testing.assert_allclose(found[name], wanted, rtol=1e-9, err_msg=name)


def test_nan_spoils_only_its_own_index_and_bytes_are_null(tmp_path):
    features = {"x": schema.Tensor((2,), "float32"), "text": schema.Text()}
    examples = [{"x": [n, np.nan if n == 7 else n], "text": bytes([n])} for n in range(201)]
    runsets.write("odd", examples, features=features, data_dir=tmp_path)
    view = runsets.open("odd", data_dir=tmp_path)
    found = view["x"].statistics()
    np.testing.assert_allclose([found.mean, found.q01], [[100, np.nan], [2, np.nan]])
    assert len(view.where("text IS NULL")) == 201 - 128


def test_narrowed_views_are_queried_as_they_read(view):
    examples = list(view)
    hidden = view.select("picture").where("n < 3")
    assert (len(hidden), hidden[0].keys()) == (3, {"picture"})
    assert view.select("n", "picture").to_arrow().column_names == ["n"]
    assert len(view["meta"].where("half < 0.5")) == len(view.where("meta.half < 0.5"))
    assert view["n"].where("value = 4").to_arrow().to_pylist() == [{"value": 4}]
    cut = view.select("steps")[:, 1:3]
    assert cut.to_arrow().to_pylist() == plain(list(cut))
    assert len(cut.where("len(steps.reward) = 2")) == sum(
        len(e["steps"]["reward"]) > 2 for e in examples
    )
    assert cut.statistics("steps/reward").count == sum(len(e["steps"]["reward"]) for e in cut)
    above = pickle.loads(pickle.dumps(view[:11].where("n > (SELECT median(n) FROM examples)")))
    assert len(above) == 5


def test_query_groups_joins_and_unnests(view, data_dir, memory):
    def rows(sql):
        return runsets.query("things", sql, data_dir=data_dir).to_pylist()

    counts = rows("SELECT split, count(*) AS n FROM examples GROUP BY 1 ORDER BY 1")
    assert counts == [{"split": "test", "n": 8}, {"split": "train", "n": 160}]
    assert rows("FROM examples WHERE n = 40") == [
        {"split": "test", **plain(view.where("n = 40")[0])}
    ]
    assert rows("SELECT count(*) AS c FROM examples a JOIN examples b USING (n)") == [{"c": 168}]
    sizes = rows("SELECT sum((e ->> 'size')::INT) AS s FROM (SELECT unnest(extra) e FROM examples)")
    assert sizes == [{"s": sum(json.loads(text)["size"] for row in view["extra"] for text in row)}]


def test_the_command_prints_a_table_or_json(data_dir, capsys):
    sql = (
        "SELECT sum(kind * 0 + 1) AS total, chr(27) || 'A' AS text, [0.5, NULL] AS x FROM examples"
    )
    arguments = ["query", "things", sql, "--data-dir", str(data_dir)]
    assert main.run(arguments) == 0
    assert capsys.readouterr().out == "total  text   x\n168    \\x1bA  [0.5, NULL]\n"
    assert main.run([*arguments, "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == [
        {"total": 168, "text": "\x1bA", "x": [0.5, None]}
    ]
    assert main.run(["query", "things", "SELECT nn FROM examples", *arguments[3:]]) == 2
    assert "Did you mean n?" in capsys.readouterr().err


def test_a_workers_own_keys_can_be_queried(tmp_path):
    view = runsets.open(kubric_samples.build(kubric_samples.SMALL, tmp_path).path)
    found = view.where("list_count([x FOR x IN instances.extra IF x ->> 'shape' = 'cube']) > 1")
    cubes = [[json.loads(x)["shape"] for x in row].count("cube") for row in view["instances/extra"]]
    assert found.indices.tolist() == np.flatnonzero(np.array(cubes) > 1).tolist()
    assert 0 < len(found) < len(view)
    assert "depth" not in view.to_arrow().column_names


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("meta.hlaf > 0", "no field meta.hlaf. Did you mean meta.half"),
        ("mta.half > 0", "Did you mean meta.half"),
        ("meta/half > 0", "Did you mean meta.half"),
        ('"meta/half" > 0', "Did you mean meta.half"),
        ("txt = 'a'", "Did you mean text"),
        ('text = "cube"', "single quotes"),
        ("kind = 'cube'", "0 is cube, 1 is ball"),
        ("steps.reward > 1", "list_max"),
        ("picture[1][1][1] > 0", "no columns"),
        ("n >", "syntax error"),
        ("", "expected SQL as text"),
        (len, "expected SQL as text"),
        ("n = '\ud800'", "not valid text"),
        ("true, false", "one expression"),
        ("true) OR (true", "syntax error"),
        ("true; SELECT 1", "one expression"),
        ("true FROM examples", "one expression"),
        ("(" * 5000 + "true" + ")" * 5000, "where"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_bad_sql_is_explained(view, text, message):
    with pytest.raises(runsets.UsageError, match=message):
        view.where(text)


def test_statistics_and_export_of_the_wrong_fields_are_explained(view):
    for path, message in (("text", "is text"), ("steps", "action, reward"), (None, "Name one")):
        with pytest.raises(runsets.UsageError, match=message):
            view.statistics(path)
    with pytest.raises(runsets.RunsetsError, match="steps/action"):
        view.statistics("steps/acton")
    with pytest.raises(runsets.DataError, match="no values"):
        view[:0].statistics("n")
    with pytest.raises(runsets.UsageError, match="no small field"):
        view.select("picture").to_arrow()


def test_sql_reaches_no_file_server_extension_or_variable(view, data_dir, tmp_path, monkeypatch):
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def handle(self):
            requests.append(self.rfile.readline())

    monkeypatch.chdir(tmp_path)
    (tmp_path / ".tmp").mkdir()
    for name in ("own.csv", ".tmp/own.csv"):
        (tmp_path / name).write_text("a\n1\n")
    with database.session() as cursor:
        settings = dict(cursor.execute("SELECT name, value FROM duckdb_settings()").fetchall())
    # Before any SQL that would want an extension.
    for name in ("autoinstall_known_extensions", "autoload_known_extensions"):
        assert settings[name] == "false"
    assert (settings["enable_external_access"], settings["lock_configuration"]) == ("false", "true")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"http://127.0.0.1:{server.server_port}"
        try:
            sources = ["'own.csv'", "read_text('.tmp/own.csv')", "glob('*')", "batches"]
            for source in (*sources, f"read_csv('{url}/own.csv')"):
                with pytest.raises(runsets.UsageError, match=r"no files|does not exist"):
                    view.where(f"(SELECT count(*) FROM {source}) > 0")
            for sql in (
                "COPY examples TO 'out.csv'",
                "SELECT 1; COPY examples TO 'out.csv'",
                "ATTACH 'out.db'",
                f"INSTALL httpfs FROM '{url}'",
                "SET enable_external_access = true",
            ):
                with pytest.raises(runsets.UsageError, match="one SELECT"):
                    runsets.query("things", sql, data_dir=data_dir)
        finally:
            server.shutdown()
    assert not requests
    assert sorted(path.name for path in tmp_path.iterdir()) == [".tmp", "own.csv"]
