"""Whether to believe a match."""
