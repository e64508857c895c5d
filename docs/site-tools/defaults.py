"""A Griffe extension that shows a default's value where the source has a call, as in `default("initial")`."""

import inspect

import griffe


class PlainDefaults(griffe.Extension):
    def on_function(self, *, func, **kwargs):
        hidden = [parameter for parameter in func.parameters if _is_indirect(parameter.default)]
        if not hidden:
            return
        actual = inspect.signature(griffe.dynamic_import(func.path)).parameters
        for parameter in hidden:
            parameter.default = repr(actual[parameter.name].default)


def _is_indirect(default):
    return str(default).startswith(("default(", "stored_or(", "_USUAL"))
