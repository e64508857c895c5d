"""Built-in networks and training: the only place that builds a Trainer."""
