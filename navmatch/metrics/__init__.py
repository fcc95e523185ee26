"""Scores of fused pictures, matches, detections and tracks."""
