"""Makes docs/images/report.png: the top of a report on dummy_data. Needs Chromium on PATH.

python scripts/report_picture.py
"""

import io
import pathlib
import shutil
import sys
import tempfile

from PIL import Image
from playwright.sync_api import sync_playwright

import runsets

ROOT = pathlib.Path(__file__).resolve().parents[1]
TARGET = ROOT / "docs/images/report.png"
WIDTH = 1160
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
OFFLINE += ["--disable-gpu", "--disable-quic", "--no-first-run"]


def screenshot(report: str, data_dir: str) -> bytes:
    """Returns the page down to the end of its first example."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        sys.exit("chromium is not on PATH.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        page = browser.new_page(viewport={"width": WIDTH, "height": 1200})
        page.goto(pathlib.Path(report).as_uri())
        # The temporary folder would mean nothing to a reader.
        line = page.inner_text(".load").replace(data_dir, "/data")
        page.locator(".load").evaluate("(node, line) => (node.textContent = line)", line)
        bottom = page.locator("#examples").evaluate("node => node.getBoundingClientRect().bottom")
        return page.screenshot(clip={"x": 0, "y": 0, "width": WIDTH, "height": bottom + 24})


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        runsets.build(ROOT / "dummy_data", name="scenes", data_dir=folder)
        report = runsets.report("scenes", output=f"{folder}/report.html", data_dir=folder)
        image = Image.open(io.BytesIO(screenshot(report.path, folder))).convert("RGB")
    image.save(TARGET, optimize=True)
    print(f"Wrote {TARGET} ({TARGET.stat().st_size // 1024} KiB).")


if __name__ == "__main__":
    main()
