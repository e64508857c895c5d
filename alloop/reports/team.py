"""What a run's status and report say of its people, and of rows that have changed. Nothing, if there is nothing."""

from collections import Counter

import pandas as pd

from alloop.loop.crowd.team import Team, read_team
from alloop.loop.overlap import Overlap
from alloop.reports.label_files import OWNER
from alloop.store import edits, flags, leases, links
from alloop.store.run import Store

_MOST_NAMED = 20


def lines(store: Store, team: Team | None = None) -> dict[str, str]:
    """Pass the `team` if it has been read already, which is slow in a large run."""
    found: dict[str, str] = {}
    if links.annotators(store):
        found |= _team_lines(store, team or read_team(store))
    flagged = flags.standing(store)
    if flagged:
        found["Flagged items"] = f"{len(flagged):,}"
    edited = edits.awaiting_review(store)
    if edited:
        found["Edited rows"] = f"{len(edited):,} changed since labelling, and not yet reviewed"
    with store.state() as state:
        removed = state.removed.labelled
    if removed:
        found["Removed rows"] = f"{removed:,} with a label, which is kept and exported but not trained on"
    return found


def _team_lines(store: Store, team: Team) -> dict[str, str]:
    found = {}
    if team.members:
        counts = [f"{member.name or OWNER}: {member.labels:,}" for member in team.members]
        found["Annotators"] = _first_few(counts)
    held = Counter(lease.seat.annotator for lease in leases.live(store))
    if held:
        found["Handed out"] = _first_few([f"{name or OWNER}: {count:,}" for name, count in held.items()])
    overlap = Overlap(store)
    overlap.catch_up()
    if overlap.heard_once():
        found["Second opinions"] = f"{len(overlap.heard_once()):,} still due"
    if team.shared or team.overlap:
        found["Agreement"] = team.agreement_text
    if team.shared or team.disputed:
        found["Disagreements"] = f"{team.disputed:,} open"
    return found


def _first_few(phrases: list[str]) -> str:
    text = ", ".join(phrases[:_MOST_NAMED])
    if len(phrases) > _MOST_NAMED:
        text += f", and {len(phrases) - _MOST_NAMED:,} more"
    return text


def table(team: Team) -> pd.DataFrame:
    """A row for each annotator."""
    rows = [
        (member.name or OWNER, f"{member.labels:,}", f"{member.skips:,}", member.reliability_text)
        for member in team.members
    ]
    return pd.DataFrame(rows, columns=["Annotator", "Labels", "Skips", "Reliability"])
