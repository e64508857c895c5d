"""Which of the masks' values are classes, and which marks no label, where the user has not said."""

from alloop.errors import DataError, listing, warn
from alloop.tasks.classes import ClassName

USUAL_IGNORED = 255
_PLAUSIBLE_CLASSES = 40  # more values than this, with gaps among them, look like smoothed edges


def negative_mark(values: set[int]) -> int | None:
    """Such as -100, where it is the masks' only mark of no label. The user's own loss will expect it."""
    marks = [value for value in values if value < 0 or value == USUAL_IGNORED]
    if len(marks) == 1 and marks[0] < 0:
        return marks[0]
    return None


def classes_among(values: set[int], ignore: int | None) -> list[ClassName]:
    ignored = USUAL_IGNORED if ignore is None else ignore
    found = sorted(value for value in values if value >= 0 and value != ignored)
    if len(found) == 1 and ignored in values:
        raise DataError(
            f"The masks hold only {found[0]} and {ignored}, which is ignored. If it is the other class, pass "
            f"classes={[found[0], ignored]}."
        )
    # Greys that are spread out to be seen end in white, and smoothing adds more of them.
    is_spread = bool(found) and found[-1] > 2 * len(found)
    if is_spread and ignore is None and ignored in values:
        warn(
            f"Took {listing(found, 6)} for the masks' classes, and 255 for no label. If white is a class, "
            "list all their values as classes. To confirm this reading, pass ignore=255."
        )
    elif len(found) > _PLAUSIBLE_CLASSES and len(found) <= found[-1] - found[0]:
        warn(
            f"Took {len(found)} values of the masks for classes: {listing(found, 6)}. If the masks were resized "
            "or compressed with smoothing, most are none. To confirm them, list them as classes."
        )
    return list(found)
