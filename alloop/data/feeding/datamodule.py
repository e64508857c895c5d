"""Reads a LightningDataModule: its training set is the pool, and its loaders say how batches are made."""

import itertools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from PIL import Image
from torch.utils.data import DataLoader, default_collate

from alloop.data.dataset import Dataset
from alloop.data.feeding import assembly
from alloop.data.feeding.collate_trials import follow_class_order
from alloop.data.feeding.collation import Collation, examine, is_random
from alloop.data.feeding.feed import FedInputs, Feed
from alloop.data.feeding.hooks import own_hooks
from alloop.data.feeding.labels import LabelForm
from alloop.data.feeding.originals import Originals
from alloop.data.feeding.reading import RawTransform, RowReader, type_of
from alloop.data.feeding.rows import Rows, content, probed_rows
from alloop.data.feeding.sampling import Sampling
from alloop.data.feeding.slots import LabelPlace, likely_slots
from alloop.data.feeding.splits import Split, set_up
from alloop.data.feeding.transforms import sketch
from alloop.data.feeding.unaugmented import transforms_in, unaugmented, with_transform
from alloop.data.feeding.workers import Workers
from alloop.data.leaks import note_test_in_pool
from alloop.data.notes import Aside
from alloop.errors import DataError, SettingsError, counted
from alloop.seeds import seeded
from alloop.validation import plain

_BLANK = -1  # the label of a row that has none


class Project:
    """What a DataModule holds, read in two steps: its rows, and then, once the task is known, its batches.

    Attributes:
        pool: The training set without augmentation.
        test: The rows to measure on, if they are wanted and there are any.
    """

    def __init__(
        self,
        datamodule: Any,
        label: LabelPlace | None,
        task_name: str | None,
        eval_transform: Any,
        wants_test: bool,
        has_classes: bool,
    ) -> None:
        self._datamodule = datamodule
        self._eval_transform = eval_transform
        self._measured_on: str | None = None
        notes: list[str] = []
        self._training, *self._others = set_up(datamodule, notes)
        with seeded("datamodule"):
            self.reader = RowReader.for_pool(
                self._training.dataset,
                label,
                task_name,
                has_classes=has_classes,
                collate=self._training.loader.collate_fn,
                is_label_kept=True,
            )
            self.reader.notes += notes
            self.reader.workers = Workers.of(self._for_evaluation.loader)
            self.pool = self._steady_rows(self._training)
            self.reader.example = self.pool.item(0)
            self.reader.steady_dataset = self.pool.source
            self.test = self._test_rows() if wants_test else None
        if any(split.name == "validation" for split in self._others) and self._measured_on != "validation":
            self._note(
                Aside(
                    "The DataModule's validation set is not used, since its labels would come free. To validate on "
                    "labels that count in the budget, pass training={'validation': 0.2}."
                )
            )
        self.reader.raw_transform = _raw_transform(self.pool)

    @property
    def _for_evaluation(self) -> Split:
        return next(iter(self._others), self._training)

    def _note(self, note: str) -> None:
        self.reader.notes.append(note)

    def _steady_rows(self, split: Split) -> Rows:
        slot = self.reader.read(split.dataset, f"the {split.name} set").slot
        is_pool = split is self._training
        if not is_pool and not Rows(split.dataset, slot).is_random():
            steady = split.dataset
        elif self._eval_transform is not None:
            steady = with_transform(split.dataset, self._eval_transform)
            if steady is None:
                raise SettingsError(
                    f"eval_transform takes the place of a transform that the {split.name} dataset keeps in an "
                    "attribute, such as `transform`, but it has none, or several."
                )
            if Rows(steady, slot).is_random():
                steady = None
        else:
            others = [other.dataset for other in self._others if other is not split]
            steady = unaugmented(split.dataset, slot, [other for other in others if _is_steady(other)])
        if steady is None:
            raise DataError(
                f"The DataModule's {split.name} set gives a different input each time a row is read, so scores and "
                "accuracy would be noise, and no other set of it shows how to read one without augmentation. Keep "
                "the augmentation in the dataset's attribute `transform`, and pass what is to take its place "
                "outside training as from_datamodule(dm, eval_transform=...)."
            )
        if steady is not split.dataset:
            self._note(Aside(f"Outside training, the {split.name} set is read without its augmentation."))
        return self.reader.read(steady, f"the {split.name} set")

    def _test_rows(self) -> Rows | None:
        for split in self._others:
            rows = self._steady_rows(split)
            if not _are_labels(rows.carried_labels()):
                continue
            self._measured_on = split.name
            if split.name == "validation":
                self._note(
                    "The DataModule has no labelled test set, so rounds are measured on its validation set. Nothing "
                    "is trained or chosen on it. Pass test= to measure on another."
                )
            return rows
        note = (
            "The DataModule has no labelled test or validation set to measure rounds on. Pass one as test=."
        )
        if _are_labels(self.pool.carried_labels()):
            self._note(note)
        else:  # as is usual where an oracle is yet to label
            self._note(Aside(note))
        return None

    def unpack(
        self, values: Any, *args: Any, classes: Sequence[Any] | None, **options: Any
    ) -> tuple[Rows, list[Any] | None]:
        """As the reader's. In the training set, -1 is no label unless it may be a class."""
        rows, labels = self.reader.unpack(values, *args, **options)
        if values is not self.pool or labels is None or classes is None or _BLANK in classes:
            return rows, labels
        count = sum(map(_is_blank, labels))
        if count:
            self._note(
                Aside(
                    f"In the training set, {counted(count, 'row has', 'rows have')} {_BLANK}, which counts as "
                    "unlabelled."
                )
            )
        return rows, [None if _is_blank(label) else label for label in labels]

    def require_labels(self) -> None:
        """For where nothing else says what the task is."""
        if self.reader.slot is None:
            raise DataError(
                f"Found no label in the training set's rows, such as {sketch(self.reader.example)}. Name its place "
                "with label=, or, if they have none yet, list the classes in classes=."
            )

    def attach(self, dataset: Dataset, has_classes: bool) -> None:
        """Give the dataset of these rows its Feed."""
        loader = self._training.loader
        feed = Feed(self.reader, datamodule=self._datamodule)
        feed.sampling = Sampling.of(loader, dataset.hidden, dataset.notes)
        feed.workers = Workers.of(loader)
        feed.eval_workers = self.reader.workers
        feed.batch_size = _batch_size(loader)
        feed.eval_batch_size = _batch_size(self._for_evaluation.loader)
        augmented = None
        if self.pool.source is not self._training.dataset:
            augmented = self.reader.read(self._training.dataset, "the training set")

        pool = FedInputs(self.pool, feed, augmented)
        samples = assembly.tried_samples(pool)
        feed.collation = self._steady_collation(dataset, samples)
        follow_class_order(dataset, feed.collation, samples[0], has_classes)
        feed.training_collation = self._training_collation(dataset, feed.collation, pool)
        if is_random(feed.collation, samples, with_hooks=True):
            dataset.notes.append(
                "The DataModule's batch hooks change a batch at random outside training too, so scores and "
                "accuracy are noisy. Augment only `if self.trainer.training`."
            )
        has_other_collate = feed.training_collation is not feed.collation
        feed.augments = has_other_collate or (augmented is not None and _differ(augmented, self.pool))
        feed.description = self._description()
        assembly.feed_dataset(dataset, feed, augmented)
        if len(transforms_in(self.pool.source)) == 1:
            assert isinstance(dataset.inputs, FedInputs)
            dataset.inputs.originals = Originals(self.pool)
        if self.test is not None:
            note_test_in_pool(self.pool, self.test, dataset.notes)
        if self.reader.raw_transform is not None:
            self.reader.raw_transform.known = [rows.digests for rows in (self.pool, self.test) if rows]

    def _steady_collation(self, dataset: Dataset, samples: list[Any]) -> Collation:
        """That of a loader for evaluation, since the training loader's may augment."""
        slot = self.reader.slot or likely_slots(samples[0])[0]
        example = assembly.example_label(dataset)
        forms = [LabelForm(example)]
        if not isinstance(example, str) and any(isinstance(name, str) for name in dataset.task.classes):
            forms.insert(0, LabelForm(example, as_positions=True))  # the user has named numbered classes
        errors = []
        for split, form in itertools.product((*self._others, self._training), forms):
            try:
                collation = examine(
                    split.loader.collate_fn, slot, form, dataset.task, samples, self._datamodule
                )
            except DataError as error:
                errors.append(error)
                continue
            if not is_random(collation, samples):
                return collation
        if errors:
            raise errors[-1]
        raise DataError(
            "The DataModule's collate function gives another batch each time, so scores and accuracy would be "
            "noise. Give its validation or test loader one without augmentation."
        )

    def _training_collation(self, dataset: Dataset, steady: Collation, pool: FedInputs) -> Collation:
        collate = self._training.loader.collate_fn
        if collate == steady.collate:
            return steady
        samples = assembly.tried_samples(pool, training=True)
        with suppress(DataError):
            return examine(collate, steady.slot, steady.form, dataset.task, samples, self._datamodule)
        return replace(steady, collate=collate, reorders=False, mixes=True)

    def _description(self) -> dict[str, Any]:
        """The evaluation transform shows in the hashes of the inputs."""
        loader = self._training.loader
        description = {
            "transform": [assembly.described(code) for _, _, code in transforms_in(self._training.dataset)],
            "sampler": type(getattr(loader.batch_sampler, "sampler", loader.batch_sampler)).__name__,
            "batch_size": _batch_size(loader),
            "hooks": [
                assembly.described(getattr(self._datamodule, name)) for name in own_hooks(self._datamodule)
            ],
        }
        if loader.collate_fn is not default_collate:
            description["collate"] = assembly.described(loader.collate_fn)
        return description


def _differ(rows: Rows, others: Rows) -> bool:
    with seeded("datamodule"):
        return any(content(rows.item(row)) != content(others.item(row)) for row in probed_rows(len(rows)))


def _is_steady(dataset: Any) -> bool:
    return not Rows(dataset, None).is_random()


def _are_labels(values: list[Any] | None) -> bool:
    """A competition's test set has none, or one placeholder throughout."""
    if values is None or any(value is None for value in values):
        return False
    return not all(map(_is_blank, values))


def _is_blank(label: Any) -> bool:
    return isinstance(plain(label), int | float) and plain(label) == _BLANK


def _batch_size(loader: DataLoader[Any]) -> int | None:
    size = loader.batch_size or getattr(loader.batch_sampler, "batch_size", None)
    return size if isinstance(size, int) else None


def _raw_transform(pool: Rows) -> RawTransform | None:
    """The pool's transform, if it has one, and that takes a single input."""
    found = transforms_in(pool.source)
    if len(found) != 1 or hasattr(pool.source, "with_transform"):  # those of Hugging Face take whole batches
        return None
    function = found[0][2]
    seen = []

    def watch(input: Any) -> Any:
        result = function(input)
        mode = input.mode if isinstance(input, Image.Image) else None
        seen.append(RawTransform(function, type_of(input), type_of(result), mode))
        return result

    with suppress(DataError), torch.no_grad():
        Rows(with_transform(pool.source, watch), None).item(0)
    return next(iter(seen), None)
