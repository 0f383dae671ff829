"""The page as people use it, in headless Chromium."""

import io
import re
import shutil
from unicodedata import normalize

import numpy as np
import pytest
from conftest import TINY
from fake_runs import answers, make_run
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from pypdf import PdfReader

import mosearch
from mosearch.reporting.results import read

pytestmark = pytest.mark.slow

CLASSES = 200
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens a page, which must then raise no error and fetch nothing."""
    context, faults = browser.new_context(), []

    def opened(path, width=1200, fragment=""):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda r: r.url.startswith(("data:", path.as_uri())) or faults.append(r))
        page.goto(path.as_uri() + fragment)
        return page

    yield opened
    context.close()
    assert not faults


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """A real search on 200 classes of noisy colours, with long names that differ in the middle."""
    folder, random = tmp_path_factory.mktemp("many"), np.random.default_rng(0)
    for number, colour in enumerate(random.integers(50, 205, (CLASSES, 3))):
        name = f"a part from the line, {number:03} & co, seen from above"
        for split, count in ("train", 8), ("val", 2), ("test", 5):
            (place := folder / "parts" / split / name).mkdir(parents=True)
            for image in range(count):
                pixels = random.normal(colour + random.normal(0, 5, 3), 15, (16, 16, 3))
                Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(place / f"{image}.png")
    settings = TINY | {"max_train": None, "base_epochs": 8, "epochs": 4, "finalists": 3}
    return mosearch.search(
        data=folder / "parts", objectives="acc,flops", out=folder / "run", quiet=True, **settings
    )


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    """A page with 24 models and many columns."""
    images = np.arange(900)
    run = make_run(
        tmp_path_factory.mktemp("long"),
        ("balanced_acc", "latency", "energy"),
        classes=[f"class {number}" for number in range(30)],
        models=24,
        tested=lambda place: answers(images % 30, images < 600 + 10 * place, 30),
    )
    mosearch.report(run)
    return run


def test_a_cell_opens_its_images_among_200_classes(visit, many):
    assert many.page_file.stat().st_size < 4_000_000
    article = visit(many.page_file).locator("article:visible")
    (results,) = read([many])
    test = results.outcomes[int(article.get_attribute("data-id"))]["test"]
    headings = article.locator(".matrix th[scope=row]").all_inner_texts()
    assert len(set(headings)) == len(headings) == 20

    cell = article.locator(".wrong button:not([data-said=others])").first
    true, said = (int(cell.get_attribute(f"data-{name}")) for name in ("true", "said"))
    cell.click()
    chosen = (test.labels == true) & (test.predicted == said)
    items = article.locator(".viewer li")
    assert items.count() == chosen.sum() == int(cell.inner_text())
    for text in items.all_inner_texts():
        assert f"true {results.classes[true]}" in text
        assert f"predicted {results.classes[said]}" in text
        assert re.search(rf"test/{results.classes[true]}/\d\.png", text)
    stated = float(re.search(r"confidence ([\d.]+)%", items.first.inner_text())[1])
    assert stated == pytest.approx(100 * test.confidence[chosen].max(), abs=0.11)

    picture = items.first.locator(".picture")
    assert picture.locator("img").evaluate("image => image.naturalWidth") == 16
    plain = picture.screenshot()
    article.get_by_label("Show where the model looked").check()
    assert picture.screenshot() != plain

    # A class outside the matrix opens from its row.
    article.get_by_text(f"{CLASSES - 12} more classes").click()
    button = article.locator("details .classes button").last
    button.click()
    assert items.count() == int(button.inner_text())


def test_a_model_is_chosen_by_point_keyboard_or_link(visit, long):
    page, baseline = visit(long.page_file), long.baseline["id"]
    shown = page.locator("article:visible")
    point = page.locator(f".target[data-model=model-{baseline}]").first
    point.scroll_into_view_if_needed()
    box = point.bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    expect(shown).to_contain_text("The baseline (dense)")
    expect(point).to_have_class(re.compile("chosen"))
    assert page.url.endswith(f"#model-{baseline}")

    first = long.front()[0]["id"]
    page.locator(".target").nth(1).focus()
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    expect(shown).to_contain_text(f"--pick {first} ")
    shown.locator(".matrix button").first.press("Enter")
    expect(shown.locator(".viewer h4")).to_contain_text("rightly answered")

    linked = visit(long.page_file, fragment=f"#model-{first}").locator("article:visible")
    expect(linked).to_contain_text(f"--pick {first} ")
    expect(linked).to_be_in_viewport()


@pytest.mark.parametrize("width", [390, 700, 1000])
@pytest.mark.parametrize("name", ["many", "long"])
def test_the_page_fits_a_narrow_window(visit, request, name, width):
    page = visit(request.getfixturevalue(name).page_file, width)
    page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    sizes = "all => all.map(e => parseFloat(getComputedStyle(e).fontSize))"
    assert min(page.locator(".chart b:visible, .legend li").evaluate_all(sizes)) >= 12
    cut = "all => all.filter(e => e.scrollWidth > e.clientWidth + 1).map(e => e.innerText)"
    assert not page.locator("section, #models :is(th, td), .classes td").evaluate_all(cut)


@pytest.mark.parametrize("name", ["many", "long"])
def test_every_row_and_figure_survives_printing(visit, request, name):
    page = visit(request.getfixturevalue(name).page_file)
    paper = PdfReader(io.BytesIO(page.pdf(format="A4"))).pages
    printed = re.sub(r"\s", "", normalize("NFKC", "".join(s.extract_text() for s in paper)))
    rows = page.locator("#models tbody tr, article:visible .classes tbody tr").all_text_contents()
    assert len(rows) > 50
    figures = page.locator("figcaption:visible, .chart :is(.x-label, .y-label):visible")
    for text in [*rows, *figures.all_text_contents()]:
        assert re.sub(r"\s", "", text) in printed
    # Text that runs off the paper is in the file all the same, so measure at the paper's width.
    page.set_viewport_size({"width": 700, "height": 1000})
    page.emulate_media(media="print")
    assert page.evaluate("document.documentElement.scrollWidth") <= 700
    assert sum(len(sheet.images) for sheet in paper) > 0
