"""The 3D head model and its two fits."""
