"""The command that reviews rows which were edited after they were labelled."""

from typing import Annotated

from typer import Argument, Option

from alloop.cli.options import Directory, say, show
from alloop.errors import DataError, listing


def edited(
    directory: Directory,
    ids: Annotated[
        list[str] | None, Argument(help="Some of the rows; by default all.", metavar="[ID]...")
    ] = None,
    confirm: Annotated[bool, Option("--confirm", help="Record that their labels still hold.")] = False,
) -> None:
    """List the rows that were edited after they were labelled, or confirm their labels."""
    from alloop.data.views import as_one_text
    from alloop.loop import answers
    from alloop.store import edits
    from alloop.store.records import Source
    from alloop.store.run import Store

    store = Store.existing(directory, read_only=not confirm)
    with store.transaction(), store.state() as state:
        before = edits.awaiting_review(store)
        by_text = {str(id): id for id in before}
        strangers = [id for id in ids or () if id not in by_text]
        if strangers:
            raise DataError(
                f"No edited row with the id {listing(strangers)} awaits review. Nothing was changed."
            )
        labels = {by_text[id]: store.answers()[by_text[id]].label for id in ids or by_text}
        disputed = [id for id in labels if id in state.disputed]
        # Confirming a row overrules those who disagree, so it has to be named.
        left_open = [] if ids else disputed
        if confirm:
            answers.tell(store, {id: labels[id] for id in labels if id not in left_open}, Source.PERSON)
    if not labels:
        say("No edited row awaits review, as of the last time that the data was read.")
    elif confirm:
        say(f"Confirmed {len(labels) - len(left_open):,} labels.")
        if left_open:
            say(f"Votes differ on {listing(left_open)}. To settle on the label that stands, name those ids.")
    else:
        for id, label in labels.items():
            remark = " (votes differ)" if id in disputed else ""
            say(f"{id}: {store.task().format_cell(label)}{remark}")
            texts = {"Before": before[id], "Now": edits.fields(store, store.items()[id].key)}
            show(
                {when: " ".join(as_one_text(fields).split()) for when, fields in texts.items() if fields},
                "  ",
            )
        say(
            "Add --confirm if these labels still hold. Correct the others on the page, or by export and import."
        )
