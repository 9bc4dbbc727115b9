"""Percent and currency signs beside a number. The number is read as written: 13.5% is 13.5."""

import polars as pl

_CURRENCY = r"(?:[A-Z]{1,2})?\$|\p{Sc}|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|SEK|NOK|DKK|PLN|zł|kr\.?"
_SIGN = "[-+\u2212]?"
_DIGITS = r"[0-9.,](?:.*[0-9])?"
_PARTS = (
    rf"^(?P<open>\()?(?P<sign>{_SIGN})(?P<before>{_CURRENCY})?\s*(?P<inner>{_SIGN}{_DIGITS})"
    rf"(?P<minus>-)?\s*(?P<after>%|{_CURRENCY})?(?P<close>\))?$"
)
_SAME = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "kr.": "kr"}
POINT_CURRENCIES = ("$", "£", "¥")  # whose users write 1,200 for twelve hundred


def split_units(texts: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each text without its unit, and the unit or null. Accountants' (5) and 5.00- are negative."""
    bracketed = texts.str.replace(rf"^({_CURRENCY})\s*\(", "(${1}")  # $(5) is ($5)
    parts = bracketed.str.extract_groups(_PARTS).struct.unnest()
    is_paired = pl.col("open").is_null() == pl.col("close").is_null()
    fits = is_paired & (pl.col("before").is_null() | pl.col("after").is_null())
    signs = pl.col("open").replace("(", "-"), "minus", "sign"
    number = pl.concat_str(*signs, "inner", ignore_nulls=True)
    found = parts.select(
        bare=pl.when(fits & pl.col("inner").is_not_null()).then(number).otherwise(texts),
        unit=pl.when(fits).then(pl.coalesce("before", "after")),
    )
    return found["bare"], found["unit"].replace(_SAME)
