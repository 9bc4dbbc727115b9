"""Texts that stand for a missing value."""

# In a column of numbers or dates these mean "missing". Among categories, NA can be Namibia.
NEVER_VALUES = frozenset(
    {"?", "n/a", "n.a.", "nan", "-nan", "null", "<na>", "nat", "\\n", "(null)", "(blank)"}
    | {"#n/a", "#na", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#nv", "#wert!"}
)
MARKERS = NEVER_VALUES | {"", "na", "none", "nil", "missing", ".", "-", "--", "\u2013", "\u2014"}
