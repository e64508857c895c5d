"""Figures and statistical claims as text."""

import math

import pandas as pd

from alloop.studies.criteria import Metric
from alloop.studies.statistics import ALPHA, seeds_needed

MISSING = "–"
_DECIMALS = 3


def metric_format(metric: Metric, values: pd.Series) -> str:
    """A format for a metric. One that has a unit gets enough decimals for these values."""
    typical = values.abs().median()
    if metric.is_share or not 0 < typical < 1:
        return f".{_DECIMALS}f"
    leading_zeros = -math.floor(math.log10(typical)) - 1
    return f".{_DECIMALS + leading_zeros}f"


def number(value: float | None, form: str = ".3f") -> str:
    if value is None or math.isnan(value):
        return MISSING
    return format(value, form)


def gain(value: float, form: str = ".3f") -> str:
    """For a sentence, where a small gain must not read as none."""
    if value == 0 or float(format(value, form)) != 0:
        return format(value, form)
    return f"{value:.1g}"


def signed(value: float, form: str = ".3f") -> str:
    return number(value, f"+z{form}")


def interval(mean: float, high: float, form: str = ".3f") -> str:
    """A mean with the half-width of its interval."""
    return number(mean, form) + _margin(mean, high, form)


def signed_interval(mean: float, high: float, form: str = ".3f") -> str:
    return signed(mean, form) + _margin(mean, high, form)


def _margin(mean: float, high: float, form: str) -> str:
    if math.isnan(high):
        return ""
    return f" ± {high - mean:z{form}}"


def p_value(p: float) -> str:
    if p < 0.001:
        return "<0.001"
    return number(p)


def tied_with_first(values: pd.Series) -> list[str]:
    """From values by name, the best first: the names that equal it but for rounding errors, its own too."""
    first = values.iloc[0]
    others = [name for name, value in values.iloc[1:].items() if math.isclose(value, first, rel_tol=1e-12)]
    return [values.index[0], *others]


def together(names: list[str]) -> str:
    if len(names) == 1:
        return names[0]
    return f"{', '.join(names[:-1])} and {names[-1]}"


def support(p: float, seeds: int, comparisons: int) -> str:
    """In plain words: can the seeds carry a claim?"""
    if p < ALPHA:
        return f"The {seeds} seeds support this (corrected p = {p:.2g})."
    needed = seeds_needed(comparisons)
    if seeds >= needed:
        return f"The {seeds} seeds do not support this: it may be chance (corrected p = {p:.2f})."
    text = f"Too few seeds ({seeds}) to confirm this: under six seeds the test cannot reach {ALPHA} at all"
    if needed > seeds_needed(1):
        text += f", and corrected for {comparisons} comparisons it takes {needed}"
    return text + "."
