"""The pages' templates. They escape all text; a page extends `layout.html`."""

from functools import cache
from typing import Any

import jinja2

from pet.report import charts
from pet.tables.values import number_text


def _rate(share: float) -> str:
    """A share as a percentage, with enough digits to tell it from none and from all."""
    room = min(share, 1 - share)
    return f"{share:.{1 if room >= 0.01 or room <= 0 else 2 if room >= 0.001 else 3}%}"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pet.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"rate": _rate, "count": "{:,.0f}".format, "short": charts.short}
    environment.filters["plain"] = number_text
    environment.globals["chart_size"] = charts.WIDTH, charts.HEIGHT
    return environment


def fill(template: str, **values: Any) -> str:
    """The named template of this package, as HTML."""
    return _environment().get_template(template).render(**values)
