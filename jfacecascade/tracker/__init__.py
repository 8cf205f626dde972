"""Following faces through a video, as pure functions."""
