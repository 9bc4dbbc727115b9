"""Files: finding a table's layout and handing over its cells, and writing results."""
