"""What a cell means. Nothing outside this package decides that."""
