"""Finds the items of a run again in data whose rows have changed."""
