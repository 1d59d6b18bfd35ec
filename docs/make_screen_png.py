"""Remake screen.png from the demo's screen. Needs the dev extra, and Chromium on PATH.

Run `tapereader demo --serve`, then at once `python docs/make_screen_png.py ADDRESS`.
"""

import io
import shutil
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

SIZE = {"width": 1400, "height": 1000}
INSTANT = "15:54:30"  # in the last minute before the cutoff


def main(address: str) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport=SIZE)
        tab.goto(address)
        tab.wait_for_selector(f"#age :text('{INSTANT}')", timeout=300_000)
        picture = Image.open(io.BytesIO(tab.screenshot(full_page=True))).convert("RGB")
    palette = picture.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    palette.save(Path(__file__).with_name("screen.png"), optimize=True)


if __name__ == "__main__":
    main(sys.argv[1])
