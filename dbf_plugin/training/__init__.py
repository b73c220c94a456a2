"""Training: sampling, augmentation, loss, optimization and model export."""
