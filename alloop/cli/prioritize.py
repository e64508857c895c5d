"""alloop prioritize."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Argument, Context

from alloop.cli import options
from alloop.cli.options import REFERENCE, TRAINED, given, names, option, switch, warn_if_given
from alloop.cli.printing import say
from alloop.cli.trained import NamedModel, parse_tolerance, reading_options
from alloop.errors import SettingsError

_USUAL_OUT = Path("ranking.csv")


def prioritize(
    context: Context,
    inputs: Annotated[
        str | None, Argument(metavar="INPUTS", help="The inputs to rank: a file or a folder.")
    ] = None,
    out: Annotated[Path, option("FILE", "The ranked table.")] = _USUAL_OUT,
    report: Annotated[
        bool, switch("--report", "Also show the top suspects on a page: the table's name with .html.")
    ] = False,
    labels: Annotated[
        Path | None, option("FILE", "True labels, to say how early the ranking finds the mistakes (APFD).")
    ] = None,
    strategy: Annotated[
        str,
        option("NAME", 'How inputs are ranked: a name from `alloop list`, "dsa(layer=fc1)" or module:name.'),
    ] = "deepgini",
    tolerance: options.Tolerance = None,
    seed: Annotated[int, options.SEED] = 0,
    model: options.ModelCode = None,
    weights: options.Weights = None,
    run: options.RunPath = None,
    saved: options.Saved = None,
    activations: Annotated[
        Path | None, option("FILE", "Its saved activations, a row for each row of --saved.", TRAINED)
    ] = None,
    outputs: options.Outputs = None,
    which_output: options.WhichOutput = None,
    precision: options.Precision = None,
    reference: Annotated[
        str | None,
        option("PATH", "What the model was trained on; with --saved, its saved outputs.", REFERENCE),
    ] = None,
    reference_labels: options.ReferenceLabels = None,
    reference_activations: Annotated[
        Path | None, option("FILE", "With --saved, its saved activations.", REFERENCE)
    ] = None,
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
    """Rank inputs so that a model's likely mistakes come first."""
    from alloop.readers.sheets import refuse_overwriting, write_table
    from alloop.reports import ranking
    from alloop.reports.label_files import as_column
    from alloop.store import ownership
    from alloop.strategies.prioritize import usual_strategy
    from alloop.strategies.registry import check_fed, resolve
    from alloop.studies import model_files, saved_outputs, tester

    refuse_overwriting(
        out, inputs, weights, saved, activations, labels, reference, reference_activations, reference_labels
    )
    if saved and (inputs or model or weights or run):
        raise SettingsError("--saved stands for the model and its inputs. Give one or the other.")
    named = NamedModel(model, weights, run, saved, classes, outputs, which_output, task)
    given_task = named.given_task()
    limits = parse_tolerance(tolerance)
    chosen = resolve(strategy)
    is_named = getattr(context.get_parameter_source("strategy"), "name", None) != "DEFAULT"
    layout = given(label=label, id=id, encoding=encoding, sheet=sheet, header=header, separator=separator)
    layout = reading_options(inputs, saved, precision, decimal, layout | given(inputs=names(input_columns)))
    if saved and not reference:
        warn_if_given(
            "without --reference",
            reference_activations=reference_activations,
            reference_labels=reference_labels,
        )

    if saved:
        files = [saved_outputs.SavedFiles(saved, activations)]
        if reference:
            files.append(saved_outputs.SavedFiles(Path(reference), reference_activations))
        if not is_named and reference:
            chosen = usual_strategy(given_task, has_reference=True)
        input_sets = saved_outputs.input_sets(files, given_task, outputs is not None, decimal)
    elif inputs and not (activations or reference_activations):
        sources = [source for source in (inputs, reference) if source]
        if run:
            _spare_run(run, out)
        trained, readings = named.read(sources, layout)
        if not is_named:
            chosen = usual_strategy(trained.task, len(readings) > 1)
        check_fed(chosen, trained.task, trained.lacks)
        input_sets = model_files.input_sets(trained, readings, precision)
    else:
        raise SettingsError("Give the inputs and a model, or --saved outputs with their --activations.")

    ranked_set = input_sets[0].with_labels_from(labels)
    reference_set = None
    if len(input_sets) > 1:
        reference_set = input_sets[1].with_labels_from(reference_labels)
    ranked = tester.rank(ranked_set, reference_set, chosen, seed, limits)
    table = ranked.table
    for column in table.columns.intersection(["prediction", "label"]):
        table[column] = as_column(ranked_set.source.task, table[column].tolist(), out)
    with ownership.replacing(out) if out == _USUAL_OUT else nullcontext():
        write_table(out, table)
    say(*ranked_set.notes, *ranked.sentences, tester.CAUTION, f"Wrote {out}")
    if report:
        settings = given(inputs=inputs, saved=saved, model=model, weights=weights, run=run, labels=labels)
        settings |= given(strategy=chosen.label, reference=reference, tolerance=limits, seed=seed)
        path = out.with_suffix(".html")
        ownership.write(path, ranking.page(ranked_set, ranked, limits, settings))
        if saved:
            say(ranking.NO_INPUTS)
        say(f"Wrote {path}")


def _spare_run(run: Path, out: Path) -> None:
    from alloop.labeling.origin import own_files
    from alloop.readers.sheets import refuse_overwriting

    refuse_overwriting(out, *own_files(run))
