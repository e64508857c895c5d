"""The command that edits a run's classes."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from alloop.cli.options import Directory, say
from alloop.errors import SettingsError

if TYPE_CHECKING:
    from alloop.store.run import Store

Pair = tuple[str, str] | None


def classes(
    directory: Directory,
    rename: Annotated[Pair, Option(help="Give a class another name.", metavar="OLD NEW")] = None,
    merge: Annotated[Pair, Option(help="Give a class's labels to another.", metavar="FROM INTO")] = None,
    remove: Annotated[str | None, Option(help="Its items are asked again.", metavar="NAME")] = None,
    describe: Annotated[Pair, Option(help="Say what belongs in a class.", metavar="NAME TEXT")] = None,
    add: Annotated[str | None, Option(help="A new class, or one that was removed.", metavar="NAME")] = None,
    undo: Annotated[bool, Option("--undo", help="Take back the last change.")] = False,
) -> None:
    """List a run's classes, or add, rename, merge, remove or describe one."""
    from alloop.loop import classes as changes
    from alloop.models import checkpoint
    from alloop.store.run import Store

    given = [option for option in (rename, merge, remove, describe, add, undo or None) if option is not None]
    if len(given) > 1:
        raise SettingsError("Make one change at a time, since their order matters. Nothing was changed.")
    store = Store.existing(directory, read_only=not given)
    if store.is_estimate():
        raise SettingsError(
            f"{directory} holds an estimate of accuracy, whose classes are those of the model that it measures. "
            "`alloop classes` is for a labelling run."
        )
    changes.require_classes(store)
    regrouped_at = store.class_list().regrouped_at
    if rename is not None:
        say(changes.rename(store, *rename))
    elif merge is not None:
        say(changes.merge(store, *merge))
    elif remove is not None:
        say(changes.remove(store, remove))
    elif describe is not None:
        say(changes.describe(store, *describe))
    elif add is not None:
        say(changes.add(store, add))
    elif undo:
        say(changes.undo(store))
    if store.class_list().regrouped_at != regrouped_at and checkpoint.of_rounds(directory):
        say(
            f"The saved model has the former classes until it is trained again, as by `alloop predict {directory}`."
        )
    _list(store)
    last = changes.last_change(store)
    if last is not None:
        say(f"--undo would take back: {last}.")


def _list(store: "Store") -> None:
    counts = store.class_counts()
    descriptions = store.class_descriptions()
    width = max(len(str(name)) for name in counts)
    for name, count in counts.items():
        description = " ".join(descriptions.get(name, "").split())
        say(f"{name!s:<{width}}  {count:>7,}  {description}".rstrip())
