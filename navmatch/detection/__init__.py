"""Finding people and vehicles, which are not on the map, in a visible and an infrared frame."""
