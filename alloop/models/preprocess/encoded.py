"""Texts and pictures as a pretrained encoder's vectors. A table's other columns stand beside them."""

import json
import math
from typing import Any

import numpy as np

from alloop.data.frames import TableInputs
from alloop.data.images import ImageInputs
from alloop.data.inputs import ArrayInputs, Inputs, Subset, TextInputs, unsampled
from alloop.errors import DataError, ModelError, warn
from alloop.models import encoders
from alloop.models.encoders import languages
from alloop.models.encoders.folders import with_prompt
from alloop.models.preprocess import ngrams, raw, tables
from alloop.models.preprocess.beside import Beside, SideBySide
from alloop.models.preprocess.transformed import Transformed, warn_of_unused_code
from alloop.models.scaling import scaling_sample, standardising
from alloop.seeds import stream

State = dict[str, Any]

_SAMPLED_TEXTS = 400  # from which the language is told
# Beside a vector of length 1: the size of each other column, and the most that all may have together.
_COLUMN_SIZE = 0.5
_COLUMNS_LENGTH = 1.0


def fit(pool: Inputs, name: str) -> State:
    """The encoder's revision is fixed now."""
    state = fit_encoder(pool, name)
    if "prose" in state:
        return _with_columns(state, pool, state["prose"])
    return state


def fit_encoder(pool: Inputs, name: str) -> State:
    """The same without a table's other columns."""
    prose = prose_columns(pool)
    if not prose and pool.kind not in ("text", "image"):
        raise _unreadable(pool)
    if pool.feed is not None:
        warn_of_unused_code(pool.feed)
    reads = "image" if pool.kind == "image" else "text"
    encoder = encoders.Encoder(name, reads)
    state: State = {
        "kind": "encoder",
        "name": name,
        "revision": encoder.revision,
        "weights": encoder.weights,
        "reads": reads,
        **raw.of_feed(pool),
    }
    whole, _ = unsampled(pool)
    if isinstance(whole, ImageInputs):
        state["scale"] = whole.scale
    if reads == "text":
        _check_language(encoder, name, pool)
    if encoder.missing_prompt:
        state["prompt"] = encoder.missing_prompt
    if prose:
        state["prose"] = prose
    return state


def _with_columns(state: State, pool: Inputs, prose: list[str]) -> State:
    """The vectors are scaled here. A network would scale every column alike, and 384 would drown a few."""
    columns = tables.fit_columns(pool, without=prose)
    if not columns:
        return state
    factor, shift = standardising(scaling_sample(ArrayInputs(vectors(state, readable(pool, prose)))))
    length = math.sqrt(len(factor))
    scale = {"factor": (factor / length).tolist(), "shift": (shift / length).tolist()}
    return {**state, "kind": "table", "columns": columns, **scale}


def plain(state: State) -> State:
    """The same encoder without a prompt, and without a table's other columns."""
    added = ("prompt", "columns", "factor", "shift")
    return {key: value for key, value in state.items() if key not in added} | {"kind": "encoder"}


def checked_part(state: State, inputs: Inputs) -> Inputs:
    """What the encoder reads of these inputs. Raises DataError if they are not of its kind."""
    if "columns" in state and inputs.kind != "table":
        raise DataError(f"The model takes table inputs, but these are {inputs.kind} inputs.")
    shown = readable(inputs, state.get("prose"))
    if shown.kind != state["reads"]:
        raise DataError(f"The model takes {state['reads']} inputs, but these are {inputs.kind} inputs.")
    return shown


def columns_beside(state: State, inputs: Inputs) -> Inputs:
    """A table's other columns, to stand beside a vector of length 1."""
    size = min(_COLUMN_SIZE, _COLUMNS_LENGTH / math.sqrt(len(state["columns"])))
    return tables.encode_beside(inputs, state["columns"], size)


def apply(state: State, inputs: Inputs) -> Inputs:
    shown = checked_part(state, inputs)
    encoded = vectors(state, shown)
    prepared: Inputs = ArrayInputs(encoded)
    if "columns" in state:
        encoded *= np.asarray(state["factor"], np.float32)
        encoded += np.asarray(state["shift"], np.float32)
        prepared = SideBySide([prepared, columns_beside(state, inputs)])
    if "keywords" in state:
        grams = ngrams.Ngrams(shown.take(shown.rows))
        return Beside(prepared, ngrams.keywords(grams, state))
    return prepared


def vectors_alone(prepared: Inputs) -> Inputs:
    """The encoder's part of what `apply` gave."""
    while isinstance(prepared, SideBySide):
        prepared = prepared.parts[0]
    return prepared


def encoder_of(state: State) -> encoders.Encoder:
    """Raises ModelError if its weights have changed."""
    encoder = encoders.Encoder(state["name"], state["reads"], state["revision"])
    if state.get("weights", encoder.weights) != encoder.weights:
        raise ModelError(
            f"The weights of {state['name']} are not those that this model was trained on. "
            "Put the earlier ones back, or train again in a new directory."
        )
    return encoder


def vectors(state: State, shown: Inputs) -> np.ndarray:
    """The encoder's own (n, units), of texts or pictures."""
    encoder = encoder_of(state)
    if "prompt" in state:
        shown = TextInputs(with_prompt(shown.take(shown.rows), state["prompt"]))
    whole, rows = unsampled(shown)
    if isinstance(whole, ImageInputs) and (state.get("scale") or whole.scale):
        # What the encoder sees of a deep picture depends on the scale as well as on its bytes.
        scale = state.get("scale", ["its own"]) or whole.scale
        return encoder.embed(Subset(whole.as_fitted(state), rows), variant=json.dumps(scale))
    return encoder.embed(shown)


def prose_columns(inputs: Inputs) -> list[str]:
    """A table's columns of free text. Other inputs have none."""
    whole, _ = unsampled(inputs)
    if isinstance(whole, TableInputs):
        return [name for name in whole.prose if name not in whole.numeric]
    return []


def holds_text(inputs: Inputs) -> bool:
    return inputs.kind == "text" or bool(prose_columns(inputs))


def readable(inputs: Inputs, prose: list[str] | None) -> Inputs:
    """What an encoder reads. Of a table, that is these columns together, or else all that hold text."""
    if inputs.kind in ("text", "image"):
        if inputs.feed is not None:
            return Transformed(inputs, inputs.feed)
        return inputs
    prose = prose or prose_columns(inputs)
    if inputs.kind != "table" or not prose:
        raise _unreadable(inputs)
    tables.require_columns(inputs, prose)
    rows = tables.as_table(inputs).frame[prose].itertuples(index=False)
    return TextInputs(["\n".join(map(str, row)) for row in rows])


def _unreadable(inputs: Inputs) -> DataError:
    message = "A pretrained encoder reads texts or pictures, and these inputs are neither."
    if inputs.feed is not None:
        message += " It tokenises and pads by itself, so give it the data from before those steps."
    return DataError(message)


def foreign_language(pool: Inputs) -> str | None:
    """Of texts or a table with texts: a language's code, if much of them is not in English."""
    rows = np.sort(stream("language").permutation(len(pool))[:_SAMPLED_TEXTS])
    sample = readable(Subset(pool, rows), None)
    return languages.foreign_language(sample.take(sample.rows))


def _check_language(encoder: encoders.Encoder, name: str, pool: Inputs) -> None:
    if not languages.knows_only_english(encoder.folder):
        return
    language = foreign_language(pool)
    if language:
        warn(
            f"{name} knows only English, but many of these texts seem to be in another language ({language}). "
            f"For those, pass {encoders.MULTILINGUAL!r} as model (--model)."
        )
