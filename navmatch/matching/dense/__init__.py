"""The dense matcher: correlate learned features over every pose, and refine the best few."""
