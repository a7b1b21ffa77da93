"""How values are put for a reader, and the templates that use it."""

from __future__ import annotations

import re
from base64 import b64encode
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from .. import schema

SEVERITIES = dict([*schema.SEVERITIES.items(), (None, "Not graded")])
_TITLES = {"multi_hot_spot": "Several hot spots", "missing": "Missing module", "not_observed": "Not observed"}
_CAUSES = {"cell_multi": "several cells", "diode_multi": "several diodes", "thin_film_multi": "thin-film spots"}
# XML can't hold these, not even escaped.
_CONTROLS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def words(name: Any) -> str:
    return _CAUSES.get(name, str(name).replace("_", " "))


def title(name: Any) -> str:
    text = "unnamed" if name is None else words(name)
    return _TITLES.get(name, text[:1].upper() + text[1:])


def number(value: float | None, decimals: int = 0) -> str:
    """Write a number with its thousands apart, or a dash for what is unknown."""
    return "–" if value is None or value != value else f"{value:,.{decimals}f}"


def plain(value: Any) -> Any:
    """Write a number without trailing zeros, and anything else as it is."""
    return f"{value:g}" if isinstance(value, float) else value


def moment(value: Any) -> str:
    """Write an ISO time without its T and its seconds, and anything else as it is."""
    return re.sub(r"(?<=\d)T(\d\d:\d\d)(:[\d.]+)?", r" \1", str(value)).replace("+00:00", " UTC")


def picture(content: Any) -> str:
    """Write a picture as a data URL."""
    kind = "png" if bytes(content[:4]) == b"\x89PNG" else "jpeg"
    return f"data:image/{kind};base64,{b64encode(content).decode()}"


def _printable(value: Any) -> Any:
    if type(value) is str:
        return _CONTROLS.sub(" ", value)
    return "" if value is None else value


def render(template: str, **facts: Any) -> bytes:
    """Render a template of this package, in which every value is escaped."""
    templates = Environment(
        loader=PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_printable,
    )
    templates.filters |= {each.__name__: each for each in (words, title, number, plain, moment, picture)}
    templates.tests["picture"] = lambda value: isinstance(value, bytes)
    return templates.get_template(template).render(severities=SEVERITIES, **facts).encode(errors="replace")
