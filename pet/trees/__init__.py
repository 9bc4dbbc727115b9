"""Trees as flat arrays: growing, pruning and scoring them. Nothing here knows about tables."""
