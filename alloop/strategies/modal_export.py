"""A strategy as a query function of modAL. Nothing here imports modAL."""

from collections.abc import Callable
from typing import Any

import numpy as np

from alloop.errors import SettingsError, counted
from alloop.signals.batch import Signal
from alloop.signals.recorded import Recorded
from alloop.strategies.engine import Engine
from alloop.strategies.registry import StrategyLike, resolve
from alloop.strategies.requirements import required_signals
from alloop.tasks.registry import DEFAULT_TASK


def modal_query(strategy: StrategyLike = "deepgini") -> Callable[..., tuple[np.ndarray, np.ndarray]]:
    """A confidence score as a `query_strategy` for modAL's ActiveLearner.

    Args:
        strategy: "deepgini", "entropy", "least-confidence" or "margin".

    Returns:
        A function (classifier, X, n_instances=1, random_tie_break=False, **predict_proba_kwargs), as
        modAL's own are. It gives the best rows of X, best first, and their scores.

    Example:
        >>> from sklearn.linear_model import LogisticRegression
        >>> model = LogisticRegression().fit([[0.0], [1.0]], [0, 1])
        >>> rows, scores = modal_query("margin")(model, [[-3.0], [0.6], [2.0]])
        >>> rows.tolist()
        [1]
    """
    chosen = resolve(strategy)
    if set(required_signals(chosen)) - {Signal.PROBABILITIES}:
        raise SettingsError(
            f"modAL's learners give only probabilities, and {chosen.label!r} needs more. "
            "Choose deepgini, entropy, least-confidence or margin."
        )

    def query(
        classifier: Any,
        X: Any,
        n_instances: int = 1,
        random_tie_break: bool = False,
        **predict_proba_kwargs: Any,
    ) -> tuple[np.ndarray, np.ndarray]:
        probs = _probabilities(classifier, X, predict_proba_kwargs)
        if not 0 <= n_instances <= len(probs):
            raise SettingsError(f"n_instances is {n_instances}, but X has {counted(len(probs), 'row')}.")
        seed = 0
        if random_tie_break:  # modAL draws from NumPy's global generator too
            seed = np.random.randint(2**31)
        task = DEFAULT_TASK(tuple(range(probs.shape[1])), probabilities=True)
        source = Recorded(task, probs, None)
        engine = Engine([chosen], source, None, seed)
        selection = engine.select(engine.measure(source, np.arange(len(probs))))[0].selection
        best = selection.order[:n_instances]
        return best, selection.scores[best]

    return query


def _probabilities(classifier: Any, X: Any, options: dict[str, Any]) -> np.ndarray:
    """(n, classes), of which there are at least two."""
    from sklearn.exceptions import NotFittedError

    try:
        probs = np.asarray(classifier.predict_proba(X, **options))
    except NotFittedError:  # modAL may be asked before it is taught, and all rows then tie
        return np.full((np.shape(X)[0], 2), 0.5)
    if probs.shape[1] == 1:  # it has seen one class only
        return np.hstack([probs, 1 - probs])
    return probs
