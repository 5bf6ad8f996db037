import numpy as np
import pandas as pd
import pytest

from neurojax.records import Section

MARKUP = "<b>x</b>"
FORMULA = r"$x$ and $\frac$"


def chart(kind, table, name=None, **options):
    title = (name or kind).capitalize()
    return Section(name or kind, title, "How to read it.", kind, table, options=options)


def head(shape):
    """A bright ellipsoid with a darker core."""
    radius = np.linalg.norm(
        np.meshgrid(*(np.linspace(-1, 1, n) for n in shape), indexing="ij"), axis=0
    )
    return ((radius < 0.9) - 0.6 * (radius < 0.3)).astype(np.float32)


def every_kind(points=200, curves=2):
    """Each kind and option, with awkward text wherever a user's text can appear."""
    rng = np.random.default_rng(0)
    names = [MARKUP, FORMULA, "_hidden"]
    grid = np.linspace(0, 1, 20)
    roc = pd.concat(
        pd.DataFrame({"x": grid, "y": grid**p, "model": n})
        for n, p in zip(names, (0.2, 0.4, 0.8), strict=True)
    )
    roc = roc.assign(low=roc.y * 0.9, high=roc.y**0.8, seen=roc.y.where(roc.x > 0.7))
    steps = np.arange(points)
    losses = pd.concat(
        pd.DataFrame(
            {
                "step": steps,
                "loss": 10.0 ** (n % 5 - 2) * (rng.random(points) / 9 + 9 / (9 + steps)),
                "term": f"term {n}",
            }
        )
        for n in range(curves)
    )
    codes = pd.DataFrame(
        {
            "first": rng.normal(size=points),
            "second": rng.normal(size=points),
            "code": rng.choice(["age code", FORMULA], points),
            "label": rng.choice(["CN", MARKUP, ""], points),
            "age": np.where(steps % 9, rng.uniform(50, 90, points), np.nan),
            "site": [f"site {n:02}" for n in rng.integers(12, size=points)],
        }
    )
    scores = pd.DataFrame({"name": names * 2, "AUC": rng.uniform(0.5, 0.9, 6), "sex": [*"FFFMMM"]})
    scores = scores.assign(low=scores.AUC - 0.1, high=scores.AUC + 0.08)
    counts = pd.DataFrame(
        {
            "true": ["CN", "CN", MARKUP, MARKUP],
            "called": ["CN", MARKUP] * 2,
            "people": [71, 27, 18, 82],
        }
    )
    flow = pd.DataFrame(
        {
            "step": ["Read", f"Not {MARKUP}", "Pooled"],
            "rows": [436, 400, 410],
            "people": [416, 390, 399],
        }
    )
    cells = pd.DataFrame(
        {
            MARKUP: ["007", "=1+1", "</table><script>alert(1)</script>"],
            "p": [0.123456, np.nan, 2e-7],
        }
    )
    brain = head((20, 24, 20))
    change = np.zeros_like(brain)
    change[4:7, 10:13, 6:9], change[14, 11, 7] = -0.3, 0.2
    volumes = {
        "affine": np.diag([8.0, 8, 8, 1]).tolist(),
        "signed": [FORMULA],
        "background": "Mean",
        "private": True,
    }
    interval = {"low": "low", "high": "high"}
    return [
        Section("verdict", "Verdict", f"{MARKUP} beats {FORMULA}.\n\nA second paragraph."),
        chart("flow", flow),
        chart("table", cells),
        chart("lines", roc, x="x", y="y", colour="model", points="seen", diagonal=True, **interval),
        chart("lines", losses, "losses", x="step", y="loss", panel="term"),
        chart(
            "scatter", codes, x="first", y="second", panel="code", colour=["label", "age", "site"]
        ),
        chart("bars", scores, x="name", y="AUC", colour="sex", reference=0.5, **interval),
        chart("heatmap", counts, x="called", y="true", value="people"),
        Section(
            "photo", "Photo", "", "picture", None, {'"><b>x</b>': np.zeros((30, 50, 3), np.uint8)}
        ),
        Section("brain", "Brain", "", "volumes", None, {"Mean": brain, FORMULA: change}, volumes),
    ]


@pytest.fixture(scope="session")
def make_sections():
    return every_kind
