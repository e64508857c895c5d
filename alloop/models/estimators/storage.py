"""Estimators as bytes, with skops instead of pickle. Opening them builds only types that are trusted."""

import zipfile
from importlib import import_module
from types import ModuleType
from typing import Any

from alloop.errors import ModelError, cause, listing

# skops trusts scikit-learn's estimators, but not all of the parts that they hold once fitted.
_TRUSTED_NAMES = {
    "functools.partial",
    "numpy.dtype",
    "scipy.sparse._csc.csc_array",
    "scipy.sparse._csc.csc_matrix",
    "scipy.sparse._csr.csr_array",
    "scipy.sparse._csr.csr_matrix",
    "sklearn.utils._bunch.Bunch",
    "sklearn.utils._metadata_requests.MetadataRequest",
    "sklearn.utils._metadata_requests.MethodMetadataRequest",
    "sklearn.utils.validation.check_array",
}
_TRUSTED_PACKAGES = {
    *("_loss", "calibration", "cluster", "compose", "decomposition", "ensemble", "feature_extraction"),
    *("feature_selection", "gaussian_process", "linear_model", "metrics", "model_selection", "multiclass"),
    *("neighbors", "neural_network", "preprocessing", "svm", "tree"),
}


def dumps(estimator: Any) -> bytes:
    import skops.io

    try:
        return skops.io.dumps(estimator, compression=zipfile.ZIP_STORED)
    except Exception as error:
        raise ModelError(f"This estimator cannot be saved without pickle ({cause(error)}).") from error


def dumps_if_trusted(estimator: Any) -> bytes | None:
    """None unless `loads` could open it with none of the user's code at hand."""
    try:
        content = dumps(estimator)
    except ModelError:
        return None
    if all(map(_is_trusted, _named_types(content))):
        return content
    return None


def loads(content: bytes, own: Any = None) -> Any:
    """`own` is the user's unfitted estimator. They wrote or chose its parts, so those packages are trusted too."""
    import skops.io

    own_packages = set()
    if own is not None:
        own_packages = {_package(name) for name in _named_types(dumps(own))}
        own_packages -= {"builtins", "numpy", "sklearn"}
    try:
        named = _named_types(content)
        untrusted = [name for name in named if not (_is_trusted(name) or _package(name) in own_packages)]
        if not untrusted:
            return skops.io.loads(content, trusted=named)
    except Exception as error:
        raise ModelError(
            f"Cannot open the saved estimator ({cause(error)}). It needs the version of scikit-learn that saved it, "
            "and no lambda inside. Resuming its run fits it again."
        ) from error
    raise ModelError(
        f"The saved estimator holds code that is not scikit-learn's: {listing(untrusted, 5)}. If that is yours, "
        "pass the estimator as model (--model)."
    )


def _named_types(content: bytes) -> list[str]:
    """The classes and functions in saved content that skops does not trust by itself."""
    import skops.io

    return skops.io.get_untrusted_types(data=content)


def _package(name: str) -> str:
    return name.partition(".")[0]


def _is_trusted(name: str) -> bool:
    if name in _TRUSTED_NAMES:
        return True
    if _package(name) == "_loss":  # as scikit-learn 1.7 and earlier name their compiled losses
        return _is_defined_in(import_module("sklearn._loss._loss"), name)
    parts = name.split(".")
    if len(parts) < 3 or parts[0] != "sklearn" or parts[1] not in _TRUSTED_PACKAGES or "tests" in parts:
        return False
    return _is_defined_in(import_module(name.rpartition(".")[0]), name)


def _is_defined_in(module: ModuleType, name: str) -> bool:
    """A module's imports are among its attributes too."""
    module_name, _, attribute = name.rpartition(".")
    return getattr(getattr(module, attribute, None), "__module__", None) == module_name
