"""From a fit on the map to the ground under the frame, and to the aircraft."""
