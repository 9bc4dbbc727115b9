"""The scorer: from a forest and rows to averages over the trees. `averaging` is the way in."""
