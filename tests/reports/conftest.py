"""A browser for the report's tests. Each test also fails on a console error or any request."""

import pathlib

import pytest

import runsets
from report_samples import chromium


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def visit(browser, tmp_path):
    page, problems = browser.new_page(), []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("dialog", lambda dialog: (problems.append("a dialog"), dialog.dismiss()))
    page.on("request", lambda r: r.url.startswith(("data:", "file:")) or problems.append(r.url))

    def run(dataset, examples=1, **options):
        output = tmp_path / "report.html"
        done = runsets.report(dataset, output=output, examples=examples, workers=0, **options)
        page.goto(pathlib.Path(done.path).as_uri())
        return page

    yield run
    page.close()
    assert problems == []
