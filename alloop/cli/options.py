"""The options that several commands share, so that each has one flag, one metavar and one help text."""

import csv
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from alloop.errors import warn

LOOPBACK = "127.0.0.1"

# The headings under which a command's help lists its options.
COLUMNS = "Columns and classes"
LAYOUT = "Reading a file, where the guess is wrong"
ANSWERING = "Answering"
TRAINED = "The trained model"
REFERENCE = "The training set"


def option(metavar: str, help: str, heading: str | None = None, *, flag: str | None = None) -> Any:
    """An option with a value. Its flag is the parameter's name, unless another is given."""
    flags = [flag] if flag else []
    return Option(*flags, metavar=metavar, help=help, rich_help_panel=heading)


def switch(flag: str, help: str, heading: str | None = None) -> Any:
    """An option without a value."""
    return Option(flag, help=help, rich_help_panel=heading)


RunDirectory = Annotated[Path, Argument(metavar="DIR", help="A run's directory.")]
AnyDirectory = Annotated[
    Path, Argument(metavar="DIR", help="The directory of a run, an estimate or a study.")
]
MovedData = Annotated[str | None, option("PATH", "Where the run's data is, if it has moved.")]
OwnModel = Annotated[str | None, option("MODEL", "module:name of the run's model, if it is your own code.")]
SEED = option("N", "Fixes every random choice, so that the same seed gives the same result.")

TaskName = Annotated[
    str | None,
    option(
        "NAME",
        "What a label is, such as classification, multilabel or regression; see `alloop list`.",
        COLUMNS,
    ),
]
Classes = Annotated[
    str | None, option("NAMES", "The classes, or a regression's outputs, with commas.", COLUMNS)
]
LabelColumn = Annotated[
    str | None, option("COLUMN", "The column of labels; several, with commas, for as many numbers.", COLUMNS)
]
IdColumn = Annotated[str | None, option("COLUMN", "The column of ids; '' for row numbers.", COLUMNS)]
InputColumns = Annotated[
    str | None,
    option(
        "COLUMNS", "The columns that the model reads, such as body,zip:category.", COLUMNS, flag="--inputs"
    ),
]
GuessColumn = Annotated[
    str | None,
    option("COLUMN", "The column of a machine's guesses, which never count as labels; '' for none.", COLUMNS),
]

Decimal = Annotated[str | None, option("MARK", "The decimal mark: '.' or ','.", LAYOUT)]
Encoding = Annotated[str | None, option("NAME", "A text file's encoding, such as cp1251.", LAYOUT)]
Sheet = Annotated[str | None, option("NAME", "A workbook's sheet, by name or by number from 1.", LAYOUT)]
Header = Annotated[
    int | None, option("N", "The number of the header's row, from 1; 0 if there is none.", LAYOUT)
]
Separator = Annotated[str | None, option("MARK", "The character between cells, or 'tab'.", LAYOUT)]

Web = Annotated[bool, switch("--web", "Label on a web page, instead of in the terminal.", ANSWERING)]
Files = Annotated[
    bool, switch("--files", "Ask nothing now; answer by `alloop export` and `alloop import`.", ANSWERING)
]
Suggest = Annotated[bool, switch("--suggest", "Show the model's guess. It can sway the answer.", ANSWERING)]
Host = Annotated[str, option("ADDRESS", "The address at which --web listens.", ANSWERING)]
Port = Annotated[
    int | None,
    option("N", "The port for --web; by default the last one used or 8765, if that is free.", ANSWERING),
]

ModelCode = Annotated[
    str | None,
    option("MODEL", "module:name of a function that builds the model, or of a fitted estimator.", TRAINED),
]
Weights = Annotated[Path | None, option("FILE", "Its trained weights: .safetensors, .pt or .ckpt.", TRAINED)]
RunPath = Annotated[
    Path | None, option("PATH", "A run's directory or its model.safetensors, instead of --weights.", TRAINED)
]
Saved = Annotated[
    Path | None, option("FILE", "The model's saved outputs (.npy or CSV), instead of the model.", TRAINED)
]
Outputs = Annotated[str | None, option("KIND", "What the model returns: logits or probabilities.", TRAINED)]
WhichOutput = Annotated[
    str | None,
    option(
        "NAME",
        "Where the model returns several values, the name or position (from 0) of the one to read.",
        TRAINED,
    ),
]
Precision = Annotated[
    str | None, option("KIND", "Run the model in bf16-mixed or 16-mixed precision.", TRAINED)
]
Tolerance = Annotated[
    str | None,
    option(
        "NUMBER",
        "In regression, the error above which a prediction is wrong. For each output: 0.1,2 or a=0.1,b=2.",
    ),
]
ReferenceLabels = Annotated[Path | None, option("FILE", "Its labels, if --reference has none.", REFERENCE)]


def names(text: str | None) -> list[str] | None:
    """A list with commas. A name that has one goes in double quotes."""
    if not text:
        return None
    cells = next(csv.reader([text.replace("\n", ",")], skipinitialspace=True))
    return [cell.strip() for cell in cells if cell.strip()] or None


def given(**options: Any) -> dict[str, Any]:
    """The options that were not left out."""
    return {name: value for name, value in options.items() if value is not None}


def given_flags(**options: Any) -> list[str]:
    """The options that were not left out, as they are typed."""
    return [f"--{name.replace('_', '-')}" for name in given(**options)]


def warn_if_given(circumstance: str, **options: Any) -> None:
    for flag in given_flags(**options):
        warn(f"{flag} has no effect {circumstance}.")
