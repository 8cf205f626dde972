"""Predicting, detecting, tracking and drawing on the host."""
