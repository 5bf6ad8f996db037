"""What the manual points to exists: files, headings, configs and keys."""

import re
from pathlib import Path

import pytest

from neurojax.study.configs import flattened, load_config
from neurojax.study.plugins import shipped

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "data/README.md"]
FILE = re.compile(r"\.(csv|html|json|jsonl|py|png|svg|tex|md)$")
PLACEHOLDER = re.compile(r"\.?\b([A-Z]+|\*)$|\.\*$")

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture(scope="module")
def keys():
    """Every recipe's keys, and the blocks that hold them."""
    leaves = [
        key for name in shipped("configs") for key, _ in flattened(load_config(name).to_dict())
    ]
    return {key.rsplit(".", depth)[0] for key in leaves for depth in range(3)}


@every_page
def test_relative_links_and_their_anchors_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


@every_page
def test_each_named_script_exists(page):
    scripts = re.findall(r"\b(?:benchmarks|tests)/[\w/]+\.py", page.read_text())
    assert not [script for script in scripts if not (ROOT / script).is_file()]


@every_page
def test_each_config_key_exists(page, keys):
    named = re.findall(r"--config\.([\w.]*\w)", page.read_text())
    for line in prose(page).splitlines():
        block = ""
        for word in re.findall(r"`([\w*]*\.[\w.*]+)(?:=[^`]*)?`", line):
            if FILE.search(word):
                continue
            if word.startswith("."):  # `split.folds`, `.by`
                named += [block + word] if block else []
            else:
                block = word.partition(".")[0] if word.partition(".")[0] in keys else ""
                named += [word] if block else []
    unknown = {PLACEHOLDER.sub("", key) for key in named} - keys - {""}
    assert not unknown


@every_page
def test_each_config_and_variant_loads(page):
    for name in re.findall(r"--config=(?:configs/)?([a-z][\w.:,]*\w)", page.read_text()):
        if name.partition(":")[0].removesuffix(".py") in shipped("configs") or ".py" not in name:
            assert load_config(name.replace(".py", "")).method
