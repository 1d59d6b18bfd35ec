"""Remake demo.png from two of a demo's reports. Needs the dev extra, and Chromium on PATH.

Run `tapereader demo`, then `python docs/make_demo_png.py tapereader-demo`.
"""

import io
import shutil
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

WIDTH, GUTTER = 760, 2
JOBS = ("auction", "identify")


def main(folder: Path) -> None:
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        tab.set_viewport_size({"width": WIDTH, "height": 1000})
        tops = []
        for job in JOBS:
            tab.goto((folder / f"{job}.html").resolve().as_uri())
            chart = tab.locator("figure").first.bounding_box()
            top = {"x": 0, "y": 0, "width": WIDTH, "height": chart["y"] + chart["height"] + 16}
            tops.append(Image.open(io.BytesIO(tab.screenshot(clip=top))))
    picture = Image.new("RGB", (2 * WIDTH + GUTTER, max(top.height for top in tops)), "white")
    picture.paste("#d9dde2", (WIDTH, 0, WIDTH + GUTTER, picture.height))
    for place, top in enumerate(tops):
        picture.paste(top, (place * (WIDTH + GUTTER), 0))
    palette = picture.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    palette.save(Path(__file__).with_name("demo.png"), optimize=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
