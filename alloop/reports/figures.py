"""A figure that is fit for a paper however it is saved, and that shows once in a notebook."""

import base64
import io
from contextlib import AbstractContextManager
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from alloop.progress import in_notebook

_PRINT_DPI = 300
_SCREEN_PIXELS_PER_INCH = 150  # a column's width at its true size is too small to read
_SETTINGS = {
    "font.size": 8,
    "axes.titlesize": "medium",
    "figure.titlesize": "medium",
    "legend.fontsize": 7,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "axes.linewidth": 0.6,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "grid.linewidth": 0.4,
    "lines.linewidth": 1.0,
    "pdf.fonttype": 42,  # TrueType; publishers refuse matplotlib's Type 3
    "ps.fonttype": 42,
    "svg.hashsalt": "alloop",  # the same figure gives the same file
    "text.usetex": False,  # LaTeX would read users' names as commands
    "text.parse_math": True,  # which `style.literal` counts on
}
_UNDATED = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


def paper_settings() -> AbstractContextManager[None]:
    """Draw within this. The user's own matplotlib settings are left as they are."""
    return matplotlib.rc_context(_SETTINGS)


class PaperFigure(Figure):
    """It is unknown to pyplot, so it needs no display and is freed like any object."""

    _was_shown = False

    def savefig(self, fname: Any, **options: Any) -> None:
        """Fonts are chosen only as a file is written."""
        with paper_settings():
            super().savefig(fname, **{"dpi": _PRINT_DPI, **options})

    def contents(self) -> dict[str, bytes]:
        """The bytes of a finished figure's PNG, PDF and SVG files."""
        contents = {"png": self._content("png")}
        self.set_layout_engine(None)  # laying it out takes as long as drawing it
        return contents | {name: self._content(name, metadata=undated) for name, undated in _UNDATED.items()}

    def _content(self, file_format: str, **options: Any) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format=file_format, **options)
        return buffer.getvalue()

    @property
    def screen_width(self) -> int:
        return round(self.get_figwidth() * _SCREEN_PIXELS_PER_INCH)

    def show(self, warn: bool = True) -> None:
        if in_notebook():
            self._display()
        else:
            super().show(warn)

    def _display(self) -> None:
        from IPython.display import display

        display(self)

    def show_after_cell(self) -> None:
        """In a notebook, show it as the cell ends, unless the cell has: as pyplot does with its own."""
        if not in_notebook():
            return
        from IPython import get_ipython

        events = get_ipython().events

        def show_once() -> None:
            events.unregister("post_execute", show_once)
            if not self._was_shown:
                self._display()

        events.register("post_execute", show_once)

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, str], dict[str, Any]]:
        """IPython knows how to show a figure only once pyplot has drawn one."""
        self._was_shown = True
        image = base64.b64encode(self._content("png")).decode()
        return {"image/png": image}, {"image/png": {"width": self.screen_width}}
