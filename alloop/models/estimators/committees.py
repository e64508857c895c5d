"""Estimators that are made of others. Their members' answers are the samples that BALD and its kin read.

Query by committee: Seung, Opper and Sompolinsky (1992); by bagging: Abe and Mamitsuka (1998).
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd


def is_forest(final: Any) -> bool:
    from sklearn import ensemble

    return isinstance(
        final,
        ensemble.RandomForestClassifier
        | ensemble.RandomForestRegressor
        | ensemble.ExtraTreesClassifier
        | ensemble.ExtraTreesRegressor,
    )


def is_by_output(final: Any) -> bool:
    """Whether it holds a copy of one estimator for each output."""
    from sklearn.multioutput import MultiOutputRegressor

    return isinstance(final, MultiOutputRegressor)


def is_committee(final: Any) -> bool:
    """Boosting is not one: each of its stages predicts only what the earlier ones got wrong."""
    from sklearn import ensemble

    if is_by_output(final):
        return is_committee(final.estimator)
    others = (
        ensemble.BaggingClassifier
        | ensemble.BaggingRegressor
        | ensemble.VotingClassifier
        | ensemble.VotingRegressor
    )
    return is_forest(final) or isinstance(final, others)


def members(committee: Any, values: Any) -> Iterator[tuple[Any, Any]]:
    """Each fitted member, with the values as the committee would pass them to it."""
    is_bagging = hasattr(committee, "estimators_features_")
    if isinstance(values, pd.DataFrame) and (is_bagging or is_forest(committee)):
        values = values.to_numpy(float, na_value=np.nan)
    for number, member in enumerate(committee.estimators_):
        if is_bagging:
            yield member, values[:, committee.estimators_features_[number]]
        else:
            yield member, values
