"""A Griffe extension that prepares the source's signatures and docstrings for the API reference."""

import inspect
import re

import griffe


class ForTheManual(griffe.Extension):
    def on_instance(self, *, obj, **kwargs):
        """Griffe highlights a section's code only if it is headed "Examples"."""
        if obj.docstring:
            obj.docstring.value = re.sub(r"^Example:$", "Examples:", obj.docstring.value, flags=re.M)

    def on_class(self, *, cls, **kwargs):
        """Without an `__init__` to read defaults from, every argument would be shown as required."""
        if cls.path.endswith(".Strategy"):
            cls.docstring.value = cls.docstring.value.replace("\nArgs:", "\nOther Parameters:")

    def on_package(self, *, pkg, **kwargs):
        """A public name that is assigned a wrapper, as `compare` is, shows the study within, and its result."""
        for name in pkg.exports:
            target = pkg[name].final_target
            if target.is_attribute:
                wrapped = inspect.unwrap(griffe.dynamic_import(target.path))
                pkg.set_member(name, griffe.Alias(name, f"{wrapped.__module__}.{wrapped.__name__}"))
                pkg[name].final_target.returns = "Result"

    def on_function(self, *, func, **kwargs):
        """Shows a default's value where the source has a constant, or a call such as `default("initial")`."""
        hidden = [parameter for parameter in func.parameters if _is_indirect(parameter.default)]
        if not hidden:
            return
        actual = inspect.signature(griffe.dynamic_import(func.path)).parameters
        for parameter in hidden:
            parameter.default = repr(actual[parameter.name].default)


def _is_indirect(default):
    is_constant = isinstance(default, griffe.ExprName) and default.name.isupper()
    return is_constant or str(default).startswith(("default(", "stored_or("))
