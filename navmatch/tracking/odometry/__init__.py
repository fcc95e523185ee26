"""The camera's motion and the ground's shape, from the frames alone."""
