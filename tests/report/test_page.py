import shutil
from xml.etree import ElementTree

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from neurojax.errors import InputError
from neurojax.io.sections import save_sections
from neurojax.records import Section
from neurojax.report import write_page, write_report
from neurojax.report.tables import cell_text

QUIET = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip
CUT_OFF = """() => [...document.querySelectorAll("svg text")].filter(text => {
    const [a, b] = [text, text.closest("svg")].map(node => node.getBoundingClientRect());
    return Math.max(b.left - a.left, a.right - b.right, b.top - a.top, a.bottom - b.bottom) > 2;
}).map(text => text.textContent)"""


@pytest.fixture(scope="module")
def workdir(tmp_path_factory, make_sections):
    folder = tmp_path_factory.mktemp("study")
    save_sections(folder / "sections", make_sections())
    write_report(folder)
    return folder


def test_each_figure_and_map_is_a_file_of_its_own(workdir, make_sections):
    figures = {path.stem: path for path in (workdir / "figures").iterdir()}
    assert set(figures) == {
        "flow", "lines", "losses", "scatter_label", "scatter_age", "scatter_site", "bars",
        "heatmap", "brain",
    }  # fmt: skip
    texts = {
        name: set(ElementTree.parse(path).getroot().itertext()) for name, path in figures.items()
    }
    assert {"<b>x</b>", r"$x$ and $\frac$", "_hidden"} <= texts["lines"] & texts["bars"]
    assert {"71", "27", "18", "82"} <= texts["heatmap"]
    assert "Left out: 36 rows, 26 people" in texts["flow"]
    assert "site 11" in texts["scatter_site"] and "unknown" in texts["scatter_label"]
    brain, saved = make_sections()[-1], nib.load(workdir / "maps/brain_mean.nii.gz")
    np.testing.assert_array_equal(saved.get_fdata(), brain.arrays["Mean"])
    np.testing.assert_array_equal(saved.affine, brain.options["affine"])
    assert len(list((workdir / "maps").iterdir())) == 2


def test_drawing_again_from_the_sections_alone_gives_the_same_bytes(workdir, tmp_path):
    shutil.copytree(workdir / "sections", tmp_path / "sections")
    assert write_report(tmp_path).read_bytes() == (workdir / "report.html").read_bytes()


def test_chromium_shows_the_page_with_no_error_and_no_request(workdir, tmp_path, make_sections):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    alone = shutil.copyfile(workdir / "report.html", tmp_path / "report.html").as_uri()
    messages, requests = [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda message: messages.append(message))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(alone)
        assert page.inner_text("main > :first-child.verdict p").startswith("<b>x</b> beats $x$")
        assert "for research, not diagnosis" in page.inner_text("header").lower()
        assert page.locator("b, script").count() == 0
        assert page.locator("td").all_inner_texts()[:3] == ["007", "0.123", "=1+1"]
        assert page.locator("figure svg").count() == 9
        assert page.locator("figure img").evaluate("image => image.naturalWidth") == 50
        assert page.evaluate(CUT_OFF) == []
        links = page.locator("nav a").evaluate_all("all => all.map(a => a.hash)")
        assert [page.inner_text(f"{link} h2").split()[1] for link in links] == [
            section.title for section in make_sections()[1:]
        ]
        page.set_viewport_size({"width": 400, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
    assert messages == []
    assert [url for url in requests if not url.startswith("data:")] == [alone]


def test_a_page_stays_small_with_100_000_points(tmp_path, make_sections):
    sections = make_sections(points=100_000)
    sections.append(Section("long", "Long", kind="table", table=sections[5].table))
    write_page(tmp_path / "page.html", "Large", sections)
    assert (tmp_path / "page.html").stat().st_size < 2_000_000
    assert "500 of 100,000 rows" in (tmp_path / "page.html").read_text("utf-8")


@pytest.mark.parametrize("kind", ["lines", "scatter", "bars", "heatmap"])
@pytest.mark.parametrize("y", [[], [np.nan, np.nan], [1.0], [np.inf, -2.0], [None, 0]], ids=str)
def test_results_that_came_out_empty_or_undefined_still_give_a_page(tmp_path, kind, y):
    table = pd.DataFrame({"x": range(len(y)), "y": pd.Series(y, dtype=object), "who": None})
    options = {
        "x": "x",
        "y": "y",
        "value": "y",
        "low": "y",
        "high": "y",
        "colour": "who",
        "panel": "who",
    }
    write_page(tmp_path / "page.html", "Sheet", [Section("a", "A", "", kind, table, {}, options)])
    assert ("<svg" if y else "nothing to show") in (tmp_path / "page.html").read_text("utf-8")


def test_an_option_that_names_no_column_is_traced_to_its_section(tmp_path):
    options = {"x": "a", "y": "a", "colour": ["a", "sight"]}
    section = Section("mine", "Mine", "", "scatter", pd.DataFrame({"a": [1]}), {}, options)
    with pytest.raises(InputError, match=r"'mine' name \['sight'\]"):
        write_page(tmp_path / "page.html", "Sheet", [section])


def test_names_cannot_collide_or_leave_the_folder(tmp_path):
    table = pd.DataFrame({"step": ["Read"], "rows": [1], "people": [1]})
    save_sections(tmp_path / "sections", [Section(n, n, "", "flow", table) for n in ("a", "../A")])
    write_report(tmp_path)
    assert {str(p.relative_to(tmp_path)) for p in tmp_path.rglob("*.svg")} == {
        "figures/a.svg",
        "figures/a_2.svg",
    }


def test_floats_have_three_figures_and_text_is_untouched():
    cells = [0.8, 0.012345, 99.96, 12345.6, 2e-7, np.nan, None, "007", 7]
    expected = ["0.800", "0.0123", "100", "12346", "2.00e-07", "", "", "007", "7"]
    assert list(map(cell_text, cells)) == expected
