"""alloop prioritize."""

from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from alloop.cli.options import Classes, Decimal, Encoding, Header, Separator, Sheet, TaskName, names, say
from alloop.errors import SettingsError, warn

File = Path | None
_USUAL_OUT = Path("ranking.csv")


def prioritize(
    context: Context,
    inputs: Annotated[str | None, Argument(help="The inputs to rank: a file or a folder.")] = None,
    strategy: Annotated[str, Option(help='A name, "dsa(layer=fc1)" or module:name.')] = "deepgini",
    model: Annotated[
        str | None, Option(help="module:name of a function that builds the model, or of a fitted estimator.")
    ] = None,
    weights: Annotated[File, Option(help="Its trained weights: .safetensors, .pt or .ckpt.")] = None,
    run: Annotated[File, Option(help="A run's directory or model file, instead of --weights.")] = None,
    saved: Annotated[File, Option(help="Saved outputs (.npy or CSV), instead of a model and inputs.")] = None,
    activations: Annotated[File, Option(help="Saved activations, a row for each output.")] = None,
    labels: Annotated[File, Option(help="True labels, to report APFD and faults found.")] = None,
    reference: Annotated[
        str | None, Option(help="The training set; with --saved, its saved outputs.")
    ] = None,
    reference_activations: Annotated[File, Option(help="Saved activations of the training set.")] = None,
    reference_labels: Annotated[File, Option(help="Its labels, if --reference has none.")] = None,
    classes: Classes = None,
    outputs: Annotated[str | None, Option(help="logits or probabilities.")] = None,
    which_output: Annotated[
        str | None,
        Option(help="Of a model's several outputs, the position (from 0) or name of the one to read."),
    ] = None,
    task: TaskName = None,
    tolerance: Annotated[
        str | None,
        Option(help="Regression: the error above which it is a fault. For each output: 0.1,2 or a=0.1,b=2."),
    ] = None,
    precision: Annotated[str | None, Option(help="bf16-mixed or 16-mixed, to run the model in.")] = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    header: Header = None,
    separator: Separator = None,
    seed: int = 0,
    out: Annotated[Path, Option(help="The ranked table.")] = _USUAL_OUT,
    report: Annotated[
        bool, Option("--report", help="Also show the top suspects on a page: the table's name with .html.")
    ] = False,
) -> None:
    """Rank inputs so that a trained model's likely mistakes come first."""
    from alloop.readers.sheets import refuse_overwriting, write_table
    from alloop.reports import ranking
    from alloop.reports.runs import as_column
    from alloop.store import ownership
    from alloop.strategies.prioritize import usual_strategy
    from alloop.strategies.registry import check_fed, resolve
    from alloop.studies import model_files, saved_outputs, tester
    from alloop.tasks.registry import DEFAULT_TASK, make_task

    refuse_overwriting(
        out, inputs, weights, saved, activations, labels, reference, reference_activations, reference_labels
    )
    given_task = make_task(task or DEFAULT_TASK.name, names(classes) or (), outputs or "logits")
    given_task = given_task.with_outputs(names(classes) or ())
    limits = _tolerance(tolerance)
    chosen = resolve(strategy)
    is_named = getattr(context.get_parameter_source("strategy"), "name", None) != "DEFAULT"
    if run and (weights or classes or outputs or task):
        raise SettingsError("A run knows its own --weights, --classes, --outputs and --task. Leave them out.")
    if saved and (inputs or model or weights or run):
        raise SettingsError("--saved stands for the model and its inputs. Give one or the other.")
    if which_output is not None and (run or saved):
        raise SettingsError("--which-output applies to a --model of your own without --run. Leave it out.")
    reading = _given(encoding=encoding, sheet=sheet, header=header, separator=separator)
    if saved and reading:
        flag = next(iter(reading))
        raise SettingsError(f"--{flag} applies to files of inputs, not to --saved outputs. Leave it out.")
    if saved:
        _warn_if_given("with --saved", precision=precision)
    else:
        _warn_if_given("without --saved", decimal=decimal)
    if saved and not reference:
        _warn_if_given(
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
            _prepare_run(run, model, out)
            trained, readings = model_files.from_run(run, model, sources, **reading)
        else:
            trained, readings = model_files.from_code(
                model, weights, given_task, sources, which_output=_output_key(which_output), **reading
            )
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
        settings = _given(inputs=inputs, saved=saved, model=model, weights=weights, run=run, labels=labels)
        settings |= _given(strategy=chosen.label, reference=reference, tolerance=limits, seed=seed)
        path = out.with_suffix(".html")
        ownership.write(path, ranking.page(ranked_set, ranked, limits, settings))
        if saved:
            say(ranking.NO_INPUTS)
        say(f"Wrote {path}")


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _warn_if_given(circumstance: str, **options: Any) -> None:
    for name in _given(**options):
        warn(f"--{name.replace('_', '-')} has no effect {circumstance}.")


def _tolerance(text: str | None) -> float | list[float] | dict[str, float] | None:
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


def _prepare_run(run: Path, model: str | None, out: Path) -> None:
    from alloop.labeling.origin import own_files
    from alloop.labeling.results import train_if_behind
    from alloop.readers.sheets import refuse_overwriting

    refuse_overwriting(out, *own_files(run))
    train_if_behind(run, model)
