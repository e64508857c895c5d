"""The command that edits a run's classes."""

from alloop.cli.options import Directory


def classes(directory: Directory) -> None:
    """List a run's classes, or rename, merge, remove or describe them."""
