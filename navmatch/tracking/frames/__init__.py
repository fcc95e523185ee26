"""From the frames of one moment to the view that is fit to be followed."""
