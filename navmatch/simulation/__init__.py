"""Generated scenes, and frames and flights over them."""
