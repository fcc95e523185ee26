"""Tying odometry to the map: when and where to search, and whether to believe a match."""
