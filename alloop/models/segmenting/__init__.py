"""Models for segmentation: a small built-in network, or the user's own."""
