"""The one script that a page may run, and the hash by which its security policy admits it."""

import base64
import hashlib
from collections.abc import Sequence
from importlib import resources

from markupsafe import Markup

from neurojax.records import Section


def page_script(sections: Sequence[Section]) -> dict[str, Markup] | None:
    """None unless a section needs it. Results reach the script as attributes, never as code."""
    if all(section.kind != "threshold" for section in sections):
        return None
    code = (resources.files("neurojax.report") / "templates/threshold.js").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()
    return {"code": Markup(code), "policy": Markup(f"; script-src 'sha256-{digest}'")}
