"""Data, ids and readers."""
