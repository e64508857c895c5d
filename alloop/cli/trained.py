"""How commands name a trained model and its inputs."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from alloop.cli.options import given, names, warn_if_given
from alloop.errors import SettingsError

if TYPE_CHECKING:
    from alloop.models.base import Model
    from alloop.readers.reading import Reading
    from alloop.tasks.base import Task


@dataclass(frozen=True)
class NamedModel:
    """The options that name it, of which those that do not go together are refused."""

    model: str | None
    weights: Path | None
    run: Path | None
    saved: Path | None
    classes: str | None
    outputs: str | None
    which_output: str | None
    task: str | None

    def __post_init__(self) -> None:
        if self.run and (self.weights or self.classes or self.outputs or self.task):
            raise SettingsError(
                "A run knows its own --weights, --classes, --outputs and --task. Leave them out."
            )
        if self.saved and (self.model or self.weights or self.run):
            raise SettingsError("--saved stands for the model. Give one or the other.")
        if self.which_output is not None and (self.run or self.saved):
            raise SettingsError(
                "--which-output applies to a --model of your own without --run. Leave it out."
            )

    def given_task(self) -> "Task":
        from alloop.tasks.registry import DEFAULT_TASK, make_task

        classes = names(self.classes) or ()
        task = make_task(self.task or DEFAULT_TASK.name, classes, self.outputs or "logits")
        return task.with_outputs(classes)

    def read(self, sources: list[str], layout: dict[str, Any]) -> "tuple[Model, list[Reading]]":
        """The model, unless there are only its saved outputs, and the sources as it takes them."""
        from alloop.studies import model_files

        if self.run:
            from alloop.labeling.exchange.results import train_if_behind

            train_if_behind(self.run, self.model)
            return model_files.from_run(self.run, self.model, sources, **layout)
        which_output = _output_key(self.which_output)
        return model_files.from_code(
            self.model, self.weights, self.given_task(), sources, which_output=which_output, **layout
        )


def reading_options(
    source: str | None, saved: Path | None, precision: str | None, decimal: str | None, layout: dict[str, Any]
) -> dict[str, Any]:
    """How to read the inputs in `source`. An option that nothing would heed is refused, or warned of."""
    from alloop.readers.sources import is_table

    if layout and saved and not source:
        flag = next(iter(layout))
        raise SettingsError(f"--{flag} applies to files of inputs, not to --saved outputs. Leave it out.")
    if saved:
        warn_if_given("with --saved", precision=precision)
    if source and is_table(source):
        return layout | given(decimal=decimal)
    if not saved:
        warn_if_given("without a table or --saved", decimal=decimal)
    return layout


def parse_tolerance(text: str | None) -> float | list[float] | dict[str, float] | None:
    if text is None:
        return None
    parts = [part.rpartition("=") for part in names(text) or []]
    outputs = [name.strip() for name, _, _ in parts]
    with suppress(ValueError):
        limits = [float(limit) for _, _, limit in parts]
        if len(limits) == 1 and not any(outputs):
            return limits[0]
        if not any(outputs):
            return limits
        if all(outputs) and len(set(outputs)) == len(outputs):
            return dict(zip(outputs, limits, strict=True))
    raise SettingsError(
        f"--tolerance must be a number, or one for each output as in 0.1,2 or a=0.1,b=2; not {text!r}."
    )


def _output_key(text: str | None) -> int | str | None:
    if text is not None and text.removeprefix("-").isdecimal():
        return int(text)
    return text
