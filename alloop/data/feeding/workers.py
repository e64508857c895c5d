"""Fetches batches in a DataLoader's worker processes. They give what this process would have given."""

import multiprocessing
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset

_OPTIONS = ("worker_init_fn", "prefetch_factor", "multiprocessing_context", "timeout")
_USUAL_START = multiprocessing.get_all_start_methods()[0]
_LEAST_JOBS = 4  # fewer are done before the workers have started


@dataclass(frozen=True)
class Workers:
    count: int = 0
    options: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, loader: DataLoader[Any]) -> "Workers":
        return cls(loader.num_workers, {name: getattr(loader, name) for name in _OPTIONS})

    def map(self, function: Callable[[Any], Any], jobs: Iterable[Any], dataset: Any = None) -> Iterator[Any]:
        """The results in order. `dataset` is what a worker_init_fn expects to find in get_worker_info()."""
        are_few = isinstance(jobs, Sequence) and len(jobs) < _LEAST_JOBS
        may_have_children = not multiprocessing.current_process().daemon
        if not self.count or are_few or not may_have_children:
            return map(function, jobs)
        options = dict(self.options)
        # A job or a rank was started by loky, whose method torch cannot use.
        if multiprocessing.get_start_method(allow_none=True) == "loky":
            options["multiprocessing_context"] = options.get("multiprocessing_context") or _USUAL_START
        loader = DataLoader(
            _Jobs(function, dataset),
            batch_size=None,
            sampler=jobs,
            num_workers=self.count,
            collate_fn=_as_it_is,
            generator=torch.Generator().manual_seed(0),  # or it would draw from the model's random stream
            **options,
        )
        return iter(loader)


class _Jobs(Dataset[Any]):
    def __init__(self, function: Callable[[Any], Any], dataset: Any) -> None:
        vars(self).update(_function=function, _dataset=dataset)

    def __getitem__(self, job: Any) -> Any:
        return self._function(job)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._dataset, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._dataset, name, value)


def _as_it_is(result: Any) -> Any:
    return result
