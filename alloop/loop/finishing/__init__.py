"""Labelling a whole pool to a stated bound on wrong labels. docs/finishing.md has the method."""
