"""Tables written out by hand, and strategies for the arguments of `tables.mixed`."""

import polars as pl
from hypothesis import strategies as st

seeds, classes = st.integers(0, 10**6), st.integers(2, 4)
gaps = st.sampled_from([0, 0.05, 0.3])


def rows(*groups, names="ab"):
    """Each group is (values..., label, how many)."""
    listed = [group[:-1] for group in groups for _ in range(group[-1])]
    frame = pl.DataFrame([row[:-1] for row in listed], schema=list(names), orient="row")
    return frame, [row[-1] for row in listed]
