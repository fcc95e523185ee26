"""Two frames to one. `methods` lists the ways."""
