"""The joint cascade of Wu, Gou and Ji 2017."""
