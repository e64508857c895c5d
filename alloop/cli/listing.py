"""alloop list."""

from alloop.cli.printing import say, show

_OWN_MODEL = "A scikit-learn estimator of yours, or a function that returns a torch module."


def list_all() -> None:
    """List the tasks, strategies, models, data sets and recipes."""
    import yaml

    from alloop import recipe
    from alloop.models.registry import model_names
    from alloop.strategies.registry import STRATEGIES
    from alloop.tasks.registry import TASKS

    recipes = {name: yaml.safe_load(path.read_bytes())["about"] for name, path in recipe.bundled().items()}
    sections = {
        "Tasks": {name: _first_line(kind) for name, kind in TASKS.items()},
        "Strategies": {name: _first_line(kind) for name, kind in STRATEGIES.items()},
        "Models": model_names() | {"module:name": _OWN_MODEL},
        "Data sets": _data_sets(),
        "Recipes": recipes,
    }
    for title, lines in sections.items():
        say(title)
        show(lines, indent="  ")
        say("")


def _first_line(kind: type) -> str:
    return str(kind.__doc__).splitlines()[0]


def _data_sets() -> dict[str, str]:
    from alloop.readers import hub, named

    sets = dict.fromkeys(named.BUNDLED, "Bundled with scikit-learn.")
    for name, home in hub.ON_HUB.items():
        sets[name] = f"hf:{home}, or the folder in {hub.variable(name)}."
    sets[named.ROTATED] = "Regression: the angle by which a Fashion-MNIST item was turned."
    return sets
