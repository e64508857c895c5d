"""The built-in "kernel": kernel ridge regression in a metric that is learnt from the labels."""
