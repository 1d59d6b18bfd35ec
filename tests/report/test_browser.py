"""Every report, as Chromium shows it."""

import io
import itertools
import math
import os
import shutil

import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from tapereader.report.canvas import COLOURS
from tests.report.samples import HOSTILE, HOSTILE_FILE, HOSTILE_RECIPE, SAMPLES, html_of, sample

pytestmark = pytest.mark.slow

# Whatever leaves the page or its chart, is too small to read, or lies on other text.
FLAWS = """() => {
  const flaws = [], root = document.documentElement;
  if (root.scrollWidth > root.clientWidth) flaws.push(`the page is ${root.scrollWidth} wide`);
  for (const svg of document.querySelectorAll("svg")) {
    const frame = svg.getBoundingClientRect(), chart = svg.parentNode.ariaLabel, seen = [];
    for (const text of svg.querySelectorAll("text")) {
      const box = text.getBoundingClientRect(), name = `${chart}: ${text.textContent}`;
      const size = parseFloat(getComputedStyle(text).fontSize) * svg.getScreenCTM().a;
      if (size < 10) flaws.push(`${name} is ${size} px`);
      if (box.left < frame.left - 1 || box.right > frame.right + 1 ||
          box.top < frame.top - 1 || box.bottom > frame.bottom + 1) flaws.push(`${name} is cut`);
      for (const [other, it] of seen)
        if (Math.min(box.right, it.right) - Math.max(box.left, it.left) > 3 &&
            Math.min(box.bottom, it.bottom) - Math.max(box.top, it.top) > 3)
          flaws.push(`${name} covers ${other}`);
      seen.push([text.textContent, box]);
    }
  }
  return flaws;
}"""
HOST_STYLES = """() => [...document.querySelectorAll("html, body, #host, #host *")].map(element => {
  const style = getComputedStyle(element);
  const sizes = /^(height|block-size|perspective-origin|transform-origin)$/;
  return [...style].filter(it => !sizes.test(it)).map(it => style.getPropertyValue(it)).join();
})"""


@pytest.fixture(scope="module")
def tab():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        refuse = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        refuse("reports are checked in Chromium, which is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield browser.new_page(offline=True)
        browser.close()


@pytest.mark.parametrize("name", SAMPLES)
def test_a_report_opens_alone_and_is_legible_on_a_phone_and_a_desktop(tab, name, tmp_path):
    path = tmp_path / "report.html"
    path.write_text(html_of(name), encoding="utf-8")
    tab.goto(path.as_uri())
    requests = [request.url for request in tab.requests() if not request.url.startswith("data:")]
    assert requests[-1] == path.as_uri()
    assert all(url.endswith("/report.html") for url in requests)
    assert [message.text for message in tab.console_messages()] == []
    assert tab.page_errors() == []
    assert tab.text_content("h1") == sample(name).headline
    for width in (400, 1400):
        tab.set_viewport_size({"width": width, "height": 900})
        assert tab.evaluate(FLAWS) == []


def test_the_check_of_legibility_finds_each_kind_of_flaw(tab):
    tab.set_content("""<div aria-label="c"><svg width="2000" height="50" font-size="12">
    <text y="20">one</text><text y="21">two</text><text x="99" y="70" font-size="6">low</text>""")
    assert tab.evaluate(FLAWS) == [
        *("the page is 2008 wide", "c: two covers one", "c: low is 6 px", "c: low is cut")
    ]


@pytest.mark.parametrize(
    "name", ["auction_hostile", "identify_hostile", "profile_hostile", "similar_hostile"]
)
def test_tickers_show_as_typed_in_charts_and_tables(tab, name):
    tab.set_content(html_of(name))
    for place in ("svg text", "td"):
        assert set(HOSTILE) <= set(tab.locator(place).all_text_contents())
    assert tab.locator("b, script").count() == 0


def test_file_and_recipe_names_show_as_typed(tab):
    tab.set_content(html_of("auction_hostile"))
    assert tab.locator("dt:text-is('Data') + dd").inner_text().endswith(HOSTILE_FILE)
    assert HOSTILE_RECIPE in tab.locator(".tr-keys span").all_text_contents()


def test_a_report_prints_without_losing_the_edge_of_a_table(tab):
    tab.set_content(html_of("auction_3_stocks"))
    tab.evaluate("document.querySelectorAll('details').forEach(it => it.open = true)")
    tab.set_viewport_size({"width": 688, "height": 900})  # A4 less its margins
    tab.emulate_media(media="print")
    widest = tab.evaluate("document.documentElement.scrollWidth")
    tab.emulate_media(media="null")
    assert widest == 688


def test_a_result_in_a_notebook_leaves_the_notebook_as_it_was(tab):
    host = """<div id="host"><h1>a</h1><h2>b</h2><p><code>c</code></p><table><tr><th>d<td>e</table>
    <svg><path d="M0 0L9 9"/><text>f</text></svg><section><dl><dt>g<dd>h</dl></section></div>"""
    tab.set_content(host)
    before = tab.evaluate(HOST_STYLES)
    tab.set_content(host + sample("profile_hostile")._repr_html_())
    assert tab.locator(".tapereader svg").count() == 5
    assert tab.evaluate(HOST_STYLES) == before


@pytest.mark.parametrize("sight", ["protanopia", "deuteranopia", "tritanopia"])
def test_colours_stay_apart_for_colour_blind_readers(tab, sight):
    blocks = "".join(f'<div style="height:10px;background:{it}"></div>' for it in COLOURS)
    tab.set_content(f'<body style="margin:0">{blocks}')
    tools = tab.context.new_cdp_session(tab)
    tools.send("Emulation.setEmulatedVisionDeficiency", {"type": sight})
    picture = tab.screenshot(clip={"x": 0, "y": 0, "width": 10, "height": 10 * len(COLOURS)})
    tools.send("Emulation.setEmulatedVisionDeficiency", {"type": "none"})
    pixels = Image.open(io.BytesIO(picture)).convert("RGB")
    seen = [pixels.getpixel((5, 10 * row + 5)) for row in range(len(COLOURS))]
    assert seen[1] != (0xD5, 0x5E, 0x00), "the emulation did nothing"
    assert min(itertools.starmap(math.dist, itertools.combinations(seen, 2))) > 25
