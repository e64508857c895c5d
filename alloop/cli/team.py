"""The command for a run's annotators."""

from alloop.cli.options import Directory


def team(directory: Directory) -> None:
    """Show a run's annotators and their agreement, or give or revoke their links."""
