"""Names for the columns of a `CompiledForest`'s two tables."""

# `routes`: the feature that a node tests, where its run of `steps` starts, and its first child.
FEATURE, OFFSET, CHILD = range(3)
# `features`: where a feature's `thresholds` start, its kind, and its code for a missing value.
FIRST_CUT, IS_CATEGORICAL, GAP_CODE = range(3)
