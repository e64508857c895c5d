"""alloop edited."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument

from alloop.cli.options import RunDirectory, switch
from alloop.cli.printing import say, show
from alloop.errors import counted, listing

if TYPE_CHECKING:
    from alloop.store.run import Store

_NONE = (
    "No edited row awaits review, as of the last time that the data was read. "
    "`alloop label`, `export` and `predict` read it again."
)


def edited(
    directory: RunDirectory,
    ids: Annotated[list[str] | None, Argument(metavar="ID", help="Some of the rows; by default all.")] = None,
    confirm: Annotated[bool, switch("--confirm", "Record that their labels still hold.")] = False,
) -> None:
    """Review the rows that were edited after they were labelled."""
    from alloop.store.run import Store

    store = Store.existing(directory, read_only=not confirm)
    if confirm:
        _confirm(store, ids or [])
    else:
        _list(store, ids or [])


def _confirm(store: "Store", ids: list[str]) -> None:
    from alloop.labeling.edited import confirm

    confirmed, left_open = confirm(store, ids)
    if not confirmed and not left_open:
        say(_NONE)
        return
    say(f"Confirmed {counted(len(confirmed), 'label')}.")
    if left_open:
        say(f"Votes differ on {listing(left_open)}. To settle on the label that stands, name those ids.")


def _list(store: "Store", ids: list[str]) -> None:
    from alloop.data.views import as_one_text
    from alloop.labeling.edited import awaiting_review

    rows = awaiting_review(store, ids)
    if not rows:
        say(_NONE)
        return
    for row in rows:
        remark = " (votes differ)" if row.is_disputed else ""
        text = (row.now or {}).get("text")
        say(f"{row.id}: {store.task().in_words(row.label, text)}{remark}")
        versions = {"Before": row.before, "Now": row.now}
        show(
            {when: " ".join(as_one_text(fields).split()) for when, fields in versions.items() if fields}, "  "
        )
    say("Add --confirm if these labels still hold. Correct the others on the page, or by export and import.")
