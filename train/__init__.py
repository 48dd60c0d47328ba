"""Preparing real data, augmentation, models, training and export."""
