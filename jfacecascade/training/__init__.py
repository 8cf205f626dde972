"""The workflows that make models: sampling, augmentation and training loops."""
