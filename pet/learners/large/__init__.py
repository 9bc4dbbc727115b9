"""`auto` on a table that is read a block at a time."""
