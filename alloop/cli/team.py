"""alloop team."""

from typing import TYPE_CHECKING, Annotated

from alloop.cli.options import RunDirectory, option
from alloop.cli.printing import say, show

if TYPE_CHECKING:
    from alloop.store.run import Store


def team(
    directory: RunDirectory,
    invite: Annotated[
        list[str] | None, option("NAME", "Give this person a link to the page. May be repeated.")
    ] = None,
    revoke: Annotated[
        list[str] | None, option("NAME", "End this person's link; their answers stay. May be repeated.")
    ] = None,
) -> None:
    """Show a run's annotators, or give or revoke their links."""
    from alloop.loop.identity import refuse_estimate
    from alloop.store.run import Store

    store = Store.existing(directory, read_only=not (invite or revoke))
    refuse_estimate(store)
    if invite or revoke:
        _change(store, _checked(invite), _checked(revoke))
    else:
        _show(store)


def _checked(names: list[str] | None) -> list[str]:
    from alloop.loop.answers import checked_annotator

    return list(dict.fromkeys(str(checked_annotator(name)) for name in names or []))


def _change(store: "Store", invited: list[str], revoked: list[str]) -> None:
    """All or nothing. Revoking comes first, so that someone who is named twice gets a new link."""
    from alloop.labeling.web.address import Address
    from alloop.store import links

    store.require_writable()
    with store.transaction():
        for name in revoked:
            links.revoke(store, name)
        tokens = {name: links.invite(store, name) for name in invited}
        address = Address.read(store)
        address.remember(store)
    for name in revoked:
        say(f"Revoked the link of {name}. Their answers stay.")
    show({name: address.link(token) for name, token in tokens.items()})
    if tokens:
        say("A link works while alloop label --web runs. Send each to its person alone.")


def _show(store: "Store") -> None:
    from alloop.labeling.web.address import Address
    from alloop.loop.crowd.team import read_team

    found = read_team(store)
    for member in found.members:
        lines = {
            "Answers": f"{member.labels:,} labelled, {member.skips:,} skipped",
            "Reliability": member.reliability_text,
        }
        if member.token is not None:
            lines["Link"] = Address.read(store).link(member.token)
        elif member.name is not None:
            lines["Link"] = "Revoked" if member.is_revoked else "None"
        say(member.name or "(the owner)")
        show(lines, indent="  ")
    if not any(member.name for member in found.members):
        say("There are no annotators yet. Give someone a link with --invite NAME.")
    show({"Agreement": found.agreement_text, "Disagreements": f"{found.disputed:,} to settle"})
