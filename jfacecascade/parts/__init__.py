"""Descriptors, the 3D shape model with its fits, and linear solves. Pure."""
