"""Pixels, and frames as sources that are made at the size that is asked for."""
