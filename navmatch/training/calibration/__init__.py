"""Fitting what a dense model's measurements are worth. It needs no torch."""
