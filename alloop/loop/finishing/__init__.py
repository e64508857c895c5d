"""Labelling a whole pool to a stated bound on wrong labels. docs/methods/labeling.md has the method."""
