"""A frame and a prior in; a `Fix` or a `NoFix` out."""
