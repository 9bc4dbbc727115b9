"""Percent and currency signs beside a number. The number is read as written: 13.5% is 13.5."""

import polars as pl

_CURRENCY = r"(?:[A-Z]{1,2})?\$|\p{Sc}|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|SEK|NOK|DKK|PLN|zł|kr\.?"
_SIGN = "[-+\u2212]?"
_DIGITS = r"[0-9.,](?:.*[0-9])?"
_PARTS = (
    rf"^(?P<open>\()?(?P<sign>{_SIGN})(?P<before>{_CURRENCY})?\s*(?P<inner>{_SIGN}{_DIGITS})"
    rf"\s*(?P<after>%|{_CURRENCY})?(?P<close>\))?$"
)
_SAME = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "kr.": "kr"}
POINT_CURRENCIES = ("$", "£", "¥")  # whose users write 1,200 for twelve hundred


def split_units(texts: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each text without its unit, and the unit or null. Money in brackets is negative."""
    parts = texts.str.extract_groups(_PARTS).struct.unnest()
    before, after, opened = pl.col("before"), pl.col("after"), pl.col("open").is_not_null()
    unit = pl.coalesce(before, after)
    fits = (before.is_null() != after.is_null()) & (opened == pl.col("close").is_not_null())
    number = pl.concat_str(pl.when(opened).then(pl.lit("-")).otherwise(pl.lit("")), "sign", "inner")
    found = parts.select(
        bare=pl.when(fits).then(number).otherwise(texts), unit=pl.when(fits).then(unit)
    )
    return found["bare"], found["unit"].replace(_SAME)
