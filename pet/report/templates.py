"""The pages' templates. They escape all text; a page extends `layout.html`."""

from functools import cache
from typing import Any

import jinja2

from pet.evaluation.money import amount_text
from pet.report import charts
from pet.report.text import rate
from pet.tables.values import number_text


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pet.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"rate": rate, "count": "{:,.0f}".format, "short": charts.short}
    environment.filters |= {"plain": number_text, "amount": amount_text, "named": charts.named}
    environment.globals["chart_size"] = charts.WIDTH, charts.HEIGHT
    return environment


def fill(template: str, **values: Any) -> str:
    """The named template of this package, as HTML."""
    return _environment().get_template(template).render(**values)
