"""Experiments, metrics, reports, pictures and simulation."""
