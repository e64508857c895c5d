"""What reaches an estimator, and what reaches the last step of a Pipeline."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from alloop.data.inputs import Inputs
from alloop.errors import ModelError, SettingsError

_SKETCH_WIDTH = 1024


def split_steps(estimator: Any) -> tuple[list[Any], Any]:
    """The transformers in order, and the final estimator. A bare estimator has no transformers."""
    from sklearn.pipeline import Pipeline

    if not isinstance(estimator, Pipeline):
        return [], estimator
    *earlier, last = (step for _, step in estimator.steps)
    inner_transformers, final = split_steps(last)
    transformers = [step for step in earlier if hasattr(step, "transform")]  # not "passthrough" or a sampler
    return transformers + inner_transformers, final


def final_step(estimator: Any) -> Any:
    return split_steps(estimator)[1]


def is_search(estimator: Any) -> bool:
    """Whether it searches the parameters of the `estimator` within it, as GridSearchCV does."""
    return hasattr(estimator, "refit") and hasattr(estimator, "estimator")


def transform(transformer: Any, values: Any) -> Any:
    try:
        return transformer.transform(values)
    except ValueError as error:
        if "unknown categories" not in str(error):
            raise
        raise ModelError(
            f"{error}. A round is fitted on the labelled rows alone, which lack some categories: give the "
            "encoder handle_unknown='ignore', or list its categories. Stored labels are kept."
        ) from error


def estimator_inputs(estimator: Any, inputs: Inputs, rows: np.ndarray) -> Any:
    """The rows as the user gave them. Arrays become (n, values) for scikit-learn's own steps."""
    values = inputs.native(rows)
    if isinstance(values, pd.DataFrame):
        values = values.copy()  # it may be a view of the user's own, and a step may work in place
    if isinstance(values, np.ndarray) and values.ndim != 2 and _needs_a_matrix(estimator):
        return values.reshape(len(values), -1)
    return values


def _needs_a_matrix(estimator: Any) -> bool:
    from sklearn.preprocessing import FunctionTransformer

    transformers, final = split_steps(estimator)
    first = [*transformers, final][0]
    return is_from_scikit_learn(first) and not isinstance(first, FunctionTransformer)


def is_from_scikit_learn(estimator: Any) -> bool:
    return type(estimator).__module__.startswith("sklearn.")


def check_takes(estimator: Any, pool: Inputs) -> None:
    """Refuse inputs that one of scikit-learn's plain estimators says it cannot take."""
    from sklearn.utils import get_tags

    is_composite = any("__" in name for name in estimator.get_params())
    if is_composite or not is_from_scikit_learn(estimator) or get_tags(estimator).no_validation:
        return
    name = type(estimator).__name__
    if pool.kind == "text":
        raise SettingsError(
            f"{name} takes numbers, but the inputs are texts. Pass make_pipeline(TfidfVectorizer(), {name}())."
        )
    if pool.kind == "table" and not hasattr(estimator, "categorical_features"):
        try:
            pool.native(pool.rows[:1000]).astype(float)
        except (ValueError, TypeError) as error:
            raise SettingsError(
                f"{name} takes numbers, but the table holds other values too ({error}). Put a "
                "ColumnTransformer before it in a Pipeline, or leave those columns out."
            ) from None
    if pool.kind == "sparse" and not get_tags(estimator).input_tags.sparse:
        raise SettingsError(
            f"{name} takes no sparse matrix, and alloop never makes one dense. Put TruncatedSVD before it "
            "in a Pipeline, or choose another estimator."
        )


def as_features(values: Any) -> Tensor | None:
    """What the last step reads, as vectors (n, units); None if that is not all numbers."""
    from scipy import sparse

    if sparse.issparse(values):
        return _sketch(values)
    if isinstance(values, pd.DataFrame):
        if not all(map(pd.api.types.is_numeric_dtype, values.dtypes)):
            return None
        values = values.to_numpy(np.float32, na_value=np.nan)
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "biuf":
        return None
    return torch.from_numpy(values.reshape(len(values), -1).astype(np.float32)).nan_to_num_()


def _sketch(matrix: Any) -> Tensor:
    """Sparse rows folded with fixed random signs to a bounded width. Distances stay about the same.

    The hashing trick of Weinberger et al. (2009), Feature Hashing for Large Scale Multitask Learning.
    """
    from sklearn.utils import murmurhash3_32

    entries = matrix.tocoo()
    values = entries.data.astype(np.float32)
    columns = entries.col
    count, width = matrix.shape
    if width > _SKETCH_WIDTH:
        hashes = murmurhash3_32(columns.astype(np.int32))
        values = np.where(hashes < 0, -values, values)
        columns = hashes % _SKETCH_WIDTH
        width = _SKETCH_WIDTH
    where = (torch.from_numpy(entries.row.astype(np.int64)), torch.from_numpy(columns.astype(np.int64)))
    return torch.zeros(count, width).index_put_(where, torch.from_numpy(values), accumulate=True)
