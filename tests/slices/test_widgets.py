import shutil

import numpy as np
import pandas as pd
import pytest

from neurojax.records import Section
from neurojax.report import write_page

QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
LIT = "all => all.map(box => getComputedStyle(box).borderTopStyle == 'solid')"


def test_the_slider_and_the_regions_answer_to_mouse_and_keyboard_offline(tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    counts = {"threshold": [0, 0.5, 1], "found": [40, 30, 0], "false_alarms": [60, 6, 0]}
    slider = {"marks": {"<b>x</b>": 0.2}, "prevalence": 0.1}
    drops = pd.DataFrame({"Region": ["Upper", "</script>"], "AUC lost": ["0.1", "0.2"]})
    picture, boxes = {"A slice": np.zeros((8, 8), np.uint8)}, [[0, 0, 1, 0.25], [0.5, 0.25, 1, 1]]
    sections = [
        Section("slider", "Slider", "", "threshold", pd.DataFrame(counts), {}, slider),
        Section("regions", "Regions", "", "regions", drops, picture, {"boxes": boxes}),
    ]
    write_page(tmp_path / "page.html", "Widgets", sections)
    messages, requests = [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page()
        for event in ("console", "pageerror"):
            page.on(event, lambda message: messages.append(message))
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "page.html").as_uri())

        def shown():
            return page.locator(".threshold td, .threshold dd").all_inner_texts()

        def lit():
            return page.locator(".box").evaluate_all(LIT)

        assert shown() == ["54", "6", "10", "30", "75.0%", "90.0%", "45.5%", "97.0%"]
        page.fill(".share", "0.4")  # the sample's own, so the values are 30 / 36 and 54 / 64
        assert shown()[-2:] == ["83.3%", "84.4%"]
        page.press(".cut", "ArrowRight")
        assert shown() == ["60", "0", "40", "0", "0.0%", "100.0%", "n/a", "60.0%"]
        page.get_by_role("button", name="<b>x</b>").click()
        assert shown()[:4] == ["0", "60", "0", "40"]

        assert lit() == [False, False]
        page.press(".share", "Tab")
        assert lit() == [True, False]
        page.focus(".cut")
        page.locator(".regions img").scroll_into_view_if_needed()
        image = page.locator(".regions img").bounding_box()
        page.mouse.move(image["x"] + 0.8 * image["width"], image["y"] + 0.8 * image["height"])
        assert lit() == [False, True]
        assert page.inner_text(".regions tr:hover td") == "</script>"
        page.set_viewport_size({"width": 400, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
    assert messages == []
    assert len([url for url in requests if not url.startswith("data:")]) == 1
