"""A Griffe extension that prepares the source's signatures and docstrings for the API reference."""

import inspect
import re

import griffe


class ForTheManual(griffe.Extension):
    def on_instance(self, *, obj, **kwargs):
        """Griffe highlights a section's code only if it is headed "Examples"."""
        if obj.docstring:
            obj.docstring.value = re.sub(r"^Example:$", "Examples:", obj.docstring.value, flags=re.M)

    def on_function(self, *, func, **kwargs):
        """Shows a default's value where the source has a call, as in `default("initial")`."""
        hidden = [parameter for parameter in func.parameters if _is_indirect(parameter.default)]
        if not hidden:
            return
        actual = inspect.signature(griffe.dynamic_import(func.path)).parameters
        for parameter in hidden:
            parameter.default = repr(actual[parameter.name].default)


def _is_indirect(default):
    return str(default).startswith(("default(", "stored_or(", "_USUAL"))
