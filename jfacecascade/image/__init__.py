"""Crops of images, and sampling from them."""
