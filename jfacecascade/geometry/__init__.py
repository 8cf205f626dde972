"""Rotations, cameras, crops and landmark layouts. Pure."""
