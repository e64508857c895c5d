"""The estimate of the time that remains, by a made-up clock."""

from contextlib import nullcontext
from types import SimpleNamespace

from alloop import progress


def test_starting_up_is_not_counted(monkeypatch):
    """Two workers start in 100 seconds, and then need 10 for each of their 20 jobs."""
    shown = []
    clock = iter([0, 110, 111, 120, 121, 130, 131, 140, 141])
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    monkeypatch.setattr(progress, "_display", lambda title: nullcontext(lambda _, text: shown.append(text)))
    with progress.progress("Comparing", 20) as advance:
        for _ in range(8):
            advance(1)
    assert set(shown[:6]) == {"time not known yet"}
    assert shown[-1] == "0:01:00 remaining"
