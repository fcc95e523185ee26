"""Finding where a frame may lie on the map, and measuring how well it fits there. `verify` does the judging."""
