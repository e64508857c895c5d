"""alloop classes."""

from typing import TYPE_CHECKING, Annotated

from alloop.cli.options import RunDirectory, given_flags, option, switch
from alloop.cli.printing import say
from alloop.errors import SettingsError

if TYPE_CHECKING:
    from alloop.store.run import Store

Pair = tuple[str, str] | None


def classes(
    directory: RunDirectory,
    add: Annotated[str | None, option("CLASS", "Add a class, or bring back one that was removed.")] = None,
    rename: Annotated[Pair, option("OLD NEW", "Give a class another name.")] = None,
    merge: Annotated[Pair, option("FROM INTO", "Give a class's labels to another.")] = None,
    remove: Annotated[str | None, option("CLASS", "Remove a class. Its items are asked again.")] = None,
    describe: Annotated[Pair, option("CLASS TEXT", "Say what belongs in a class.")] = None,
    undo: Annotated[bool, switch("--undo", "Take back the last change.")] = False,
) -> None:
    """List a run's classes, or change them."""
    from alloop.loop import classes as changes
    from alloop.models import checkpoint
    from alloop.store.run import Store

    given = given_flags(
        add=add, rename=rename, merge=merge, remove=remove, describe=describe, undo=undo or None
    )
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
