"""Turns inputs as the user gave them into what built-in networks take.

A preprocessing is fitted on the pool's inputs, never on labels. Its state is plain JSON, which is saved
beside the weights. The state's "kind" is the kind of inputs that it takes, or "encoder", or "raw".
Where a pretrained encoder has a part in it, "reads" is the kind of inputs that the encoder gets.
"""

from functools import partial
from typing import Any

from alloop.data.images import ImageInputs
from alloop.data.inputs import ArrayInputs, Inputs, unsampled
from alloop.errors import DataError, SettingsError
from alloop.models.preprocess import encoded, ngrams, raw, tables, terms, tokens, tuned
from alloop.models.preprocess.beside import Beside

State = dict[str, Any]
RAW: State = {"kind": "raw"}  # a user's own module takes the inputs as they are


def fit_vectors(pool: Inputs, outputs: int = 1) -> State:
    """Texts become n-gram vectors, tables standardised columns, and pictures get one size.

    `outputs` is the size of the layer that reads the vectors. A very large one gets fewer n-gram buckets.
    """
    if pool.kind == "text":
        return {"kind": "text", "idf": ngrams.fit_idf(_ngrams(pool), ngrams.width_for(outputs))}
    if pool.kind == "table":
        return {"kind": "table", "columns": tables.fit_columns(pool, outputs)}
    whole, _ = unsampled(pool)
    if isinstance(whole, ImageInputs):
        return {"kind": "image", **whole.fitted()}
    return {"kind": "tensor", **raw.of_feed(pool)}


def fit_whole_vectors(pool: Inputs, outputs: int = 1) -> State:
    """The same for a hidden layer, whose size does not depend on the outputs."""
    return fit_vectors(pool)


VECTOR_FITS = (fit_vectors, fit_whole_vectors)


def fit_tokens(pool: Inputs, outputs: int = 1) -> State:
    """Texts become rows of word numbers."""
    if pool.kind != "text":
        raise SettingsError(f"This model reads texts, but these are {pool.kind} inputs.")
    words, length = tokens.fit_vocabulary(pool.take(pool.rows))
    return {"kind": "text", "words": words, "length": length}


def fit_keywords(pool: Inputs, outputs: int = 1) -> State:
    """Texts become n-grams without IDF. Of a table, the other columns stand before them."""
    if pool.kind == "text":
        return with_keywords({"kind": "text"}, outputs)
    prose = encoded.prose_columns(pool)
    if not prose:
        raise SettingsError("This model reads texts, and these inputs hold none. Try 'linear' or 'mlp'.")
    others = tables.fit_columns(pool, without=prose)
    return with_keywords({"kind": "table", "prose": prose, "columns": others}, outputs)


def fit_weighted_keywords(pool: Inputs, outputs: int = 1) -> State:
    return with_terms(fit_keywords(pool, outputs), pool)


def with_terms(state: State, pool: Inputs) -> State:
    """A state with keywords, which are now the TF-IDF vectors that `svm` reads."""
    texts = encoded.readable(pool, state.get("prose"))
    grams = _ngrams(texts)
    return {
        **state,
        "idf": ngrams.fit_idf(grams, state["width"]),
        "terms": terms.fit(grams.texts, state["width"]),
    }


def with_keywords(state: State, outputs: int) -> State:
    """A state whose vectors end in the n-grams that `ridge` reads."""
    return {**state, "keywords": True, "width": ngrams.width_for(outputs)}


def apply(state: State, inputs: Inputs) -> Inputs:
    """The inputs as a network takes them."""
    kind = state["kind"]
    raw.check_fed(state, inputs)
    if kind == "raw":
        return raw.apply(state, inputs)
    if "tuned" in state:
        return tuned.apply(state, inputs)
    if "reads" in state:
        return encoded.apply(state, inputs)
    if kind != inputs.kind and {kind, inputs.kind} & {"text", "table"}:
        raise DataError(f"The model takes {kind} inputs, but these are {inputs.kind} inputs.")
    if "keywords" in state:
        return _keywords(state, inputs)
    if "words" in state:
        return ArrayInputs(tokens.encode(inputs.take(inputs.rows), state["words"], state["length"]))
    if kind == "text":
        return ngrams.encode(_ngrams(inputs), state["idf"])
    if kind == "table":
        return tables.encode(inputs, state["columns"])
    if kind == "image" and isinstance(inputs, ImageInputs):
        return inputs.as_fitted(state)
    return inputs


def _keywords(state: State, inputs: Inputs) -> Inputs:
    if state["kind"] == "text":
        return ngrams.keywords(_ngrams(inputs), state)
    keywords = ngrams.keywords(tables.prose_ngrams(inputs, state["prose"]), state)
    if state["columns"]:
        return Beside(tables.encode(inputs, state["columns"]), keywords)
    return keywords


def _ngrams(texts: Inputs) -> ngrams.Ngrams:
    return ngrams.of_inputs(texts, partial(texts.take, texts.rows))
