"""Placing one frame on another."""
