"""What everything else builds on: geodesy, geometry, the camera, priors, results and errors."""
