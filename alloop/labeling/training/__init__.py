"""Training while people label."""
