"""The training job: its table, the checks on that, and the hold-out."""
