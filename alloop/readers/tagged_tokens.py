"""Tables of tokens and their tags, as data sets on the hub have them: ["to", "Oslo"] and ["O", "B-city"]."""

from typing import Any

from alloop.data.hugging_face import LABEL_NAMES
from alloop.errors import DataError
from alloop.readers import conll
from alloop.readers.cells import Table, as_cell
from alloop.tasks.list_cells import parse_literal

_TAG_NAMES = ("ner_tags", "tags", "labels", "ner")


def tag_column(table: Table) -> str | None:
    """The column with a list beside each list of tokens, unless the table has spans too."""
    if not table.find("tokens") or table.find("spans") or not _is_list_of(_first(table, "tokens"), str):
        return None
    lists = (name for name in _TAG_NAMES if table.find(name) and _is_list_of(_first(table, name), (str, int)))
    return next(lists, None)


def are_labels(table: Table, label: Any) -> bool:
    """Whether tags are plainly what is to be learnt, though no task is named."""
    name = tag_column(table)
    if name is None or not all(map(conll.is_tag, _first(table, name))):
        return False
    if label is not None:
        return label == name
    return not any(table.find(other) for other in ("text", *LABEL_NAMES) if other != name)


def with_spans(table: Table, name: str) -> Table:
    """The table with "text" and "spans" too. Where it has no text, that is the tokens joined by spaces."""
    given_texts = table.exact_cells("text") if table.find("text") else [""] * len(table)
    texts = []
    labels = []
    rows = zip(given_texts, table.exact_cells("tokens"), table.cells(name), strict=True)
    for row, cells in enumerate(rows):
        try:
            text, spans = _marked(*cells)
        except DataError as error:
            raise DataError(f"{table.where(row)}: {error}") from None
        texts.append(text)
        labels.append(as_cell(spans))
    columns = {**table.columns, table.find("text") or "text": texts, "spans": labels}
    marked = Table(table.path, columns, table.numbers, table.separator, table.notes)
    marked.layout = table.layout
    return marked


def _marked(text: str, token_cell: str, tag_cell: str) -> tuple[str, list[conll.Span] | None]:
    tokens = parse_literal(token_cell or "[]")
    if tokens != [] and not _is_list_of(tokens, str):
        raise DataError(f"Its tokens must be a list of words, not {token_cell!r:.80}.")
    text = text or " ".join(tokens)
    if not tag_cell:
        return text, None
    tags = parse_literal(tag_cell)
    if not isinstance(tags, list) or not all(map(conll.is_tag, tags)):
        raise DataError(
            f"Its tags must be a list of names such as O, B-city and I-city, not {tag_cell!r:.80}. "
            "Replace any numbers by the names that they stand for."
        )
    if len(tags) != len(tokens):
        raise DataError(f"Its numbers of tokens ({len(tokens):,}) and of tags ({len(tags):,}) differ.")
    return text, conll.spans_of(tokens, tags, _starts(tokens, text))


def _starts(tokens: list[str], text: str) -> list[int]:
    starts = []
    end = 0
    for token in tokens:
        start = text.find(token, end)
        if start < 0 or text[end:start].strip():
            raise DataError(
                f"Its token {token!r:.40} is not the next in its text. Leave the column of texts out, to have the "
                "tokens joined by spaces."
            )
        starts.append(start)
        end = start + len(token)
    return starts


def _first(table: Table, name: str) -> Any:
    filled = (cell for cell in table.cells(name) if cell not in ("", "[]"))
    return parse_literal(next(filled, ""))


def _is_list_of(value: Any, kinds: type | tuple[type, ...]) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(part, kinds) for part in value)
