"""alloop estimate."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from alloop.cli import options
from alloop.cli.options import LOOPBACK, REFERENCE, given, names, option, warn_if_given
from alloop.cli.printing import say, show
from alloop.cli.sitting import check_ways, sit
from alloop.cli.trained import NamedModel, parse_tolerance, reading_options
from alloop.errors import SettingsError

if TYPE_CHECKING:
    from alloop.studies.tester import InputSet


def estimate(
    inputs: Annotated[
        str | None, Argument(metavar="INPUTS", help="The new inputs: a file or a folder.")
    ] = None,
    *,
    out: Annotated[Path, option("DIR", "The estimate's directory. The same one again resumes.")],
    budget: Annotated[int | None, option("N", "How many inputs to label; by default 200.")] = None,
    labels: Annotated[Path | None, option("FILE", "Labels that you have. Only the others are asked.")] = None,
    strategy: Annotated[
        str | None,
        option("NAME", "How likely mistakes are told, so that more of them are asked; see `alloop list`."),
    ] = None,
    tolerance: options.Tolerance = None,
    seed: Annotated[int | None, options.SEED] = None,
    model: options.ModelCode = None,
    weights: options.Weights = None,
    run: options.RunPath = None,
    saved: options.Saved = None,
    outputs: options.Outputs = None,
    which_output: options.WhichOutput = None,
    precision: options.Precision = None,
    reference: Annotated[
        str | None, option("PATH", "What the model was trained on, for a narrower interval.", REFERENCE)
    ] = None,
    reference_labels: options.ReferenceLabels = None,
    web: options.Web = False,
    files: options.Files = False,
    host: options.Host = LOOPBACK,
    port: options.Port = None,
    task: options.TaskName = None,
    classes: options.Classes = None,
    label: options.LabelColumn = None,
    id: options.IdColumn = None,
    input_columns: options.InputColumns = None,
    encoding: options.Encoding = None,
    separator: options.Separator = None,
    sheet: options.Sheet = None,
    header: options.Header = None,
    decimal: options.Decimal = None,
) -> None:
    """Estimate a model's accuracy on new inputs, from few labels.

    An estimate that has begun keeps its budget and tolerance, unless it is given others.
    """
    from alloop.labeling.session import Session
    from alloop.reports import estimates
    from alloop.studies.estimation import figure, from_files, survey
    from alloop.studies.estimation.guide import Guide

    check_ways(web, files, host, port)
    named = NamedModel(model, weights, run, saved, classes, outputs, which_output, task)
    layout = given(label=label, id=id, encoding=encoding, sheet=sheet, header=header, separator=separator)
    layout = reading_options(inputs, saved, precision, decimal, layout | given(inputs=names(input_columns)))
    if not reference:
        warn_if_given("without --reference", reference_labels=reference_labels)
    asked_for = given(budget=budget, seed=seed, tolerance=parse_tolerance(tolerance))

    new, *training = _read(named, inputs, reference, layout, precision, decimal, strategy)
    new = new.without_placeholders()
    in_column = from_files.labels(new)
    new = new.with_labels_from(labels)
    existing = in_column | from_files.labels(new)
    say(*new.notes)
    request = from_files.request(out, new.source.task, asked_for)
    reference_set = None
    if reference:
        reference_set = from_files.reference_set(training[0].with_labels_from(reference_labels))
    guide = Guide.choose(new.source.task, strategy, reference_set)

    with survey.opened(from_files.judged(new), request, guide, out) as asking:
        asking.take(existing)
        if asking.waiting() and not files:
            sit(Session(asking), web, host, port, suggest=False)
        figure.estimate(asking.store)  # fails if the answers are spelt otherwise
        show(estimates.status(asking.store))
        if asking.waiting() and files:
            say(f"Write the open items with: alloop export {out} query.xlsx")
        elif asking.goal < len(existing) == len(new.ids):
            say(f"Every input has a label, so --budget {len(existing)} gives the exact figure.")


def _read(
    named: NamedModel,
    inputs: str | None,
    reference: str | None,
    layout: dict[str, Any],
    precision: str | None,
    decimal: str | None,
    strategy: str | None,
) -> "list[InputSet]":
    """The new inputs, and then any reference."""
    from alloop.readers import load
    from alloop.strategies.registry import check_fed, resolve
    from alloop.studies import model_files, saved_outputs
    from alloop.studies.estimation import from_files

    if not named.saved:
        if not inputs:
            raise SettingsError("Give the inputs and a model, or --saved outputs.")
        if named.run:
            layout = {**layout, "any_class": True}  # one that the model lacks is a mistake, and no error
        trained, readings = named.read([source for source in (inputs, reference) if source], layout)
        if strategy:
            check_fed(resolve(strategy), trained.task, trained.lacks)
        return model_files.input_sets(trained, readings[: 2 if reference else 1], precision)
    if reference:
        raise SettingsError("--reference needs the model itself, not --saved outputs. Leave it out.")
    files = [saved_outputs.SavedFiles(named.saved, None)]
    [saved] = saved_outputs.input_sets(files, named.given_task(), named.outputs is not None, decimal)
    if not inputs:
        return [saved]
    task = saved.source.task
    reading = load.read(inputs, None, task.output_names or None, task=task.name, **layout)
    return [from_files.beside(saved, reading)]
