"""What the methods see of an image."""
