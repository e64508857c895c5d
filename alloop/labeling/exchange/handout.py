"""Chooses the items of an exported query. Where several people work, they are leased to whoever gets the file."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from alloop.data.dataset import Dataset
from alloop.errors import SettingsError, counted, listing
from alloop.labeling.exchange.judging import FILE_TAB
from alloop.loop.answers import known_annotator
from alloop.loop.desk import Desk
from alloop.loop.run import Run
from alloop.loop.settings import scheduled_size
from alloop.loop.supply import Supply
from alloop.reports.label_files import OWNER
from alloop.store import leases
from alloop.store.leases import Seat
from alloop.store.links import annotators
from alloop.store.records import Asked
from alloop.store.run import Store

FILE_LEASE = 7 * 24 * 3600.0  # seconds; a spreadsheet takes days
_LONGEST_LEASE = 366 * 24 * 3600.0


class Handout:
    """One person's file. While it holds items, it is given those again and no more.

    Attributes:
        is_shared: Whether others work on the run too. Someone alone leases nothing, and so can answer the
            same items by file or on the page.
    """

    def __init__(self, store: Store, annotator: str | None, seconds: float | None) -> None:
        self.annotator = known_annotator(store, annotator)
        settings = store.get("settings")
        self.is_shared = bool(self.annotator or seconds or settings.get("overlap") or annotators(store))
        if seconds is not None and not 0 < seconds <= _LONGEST_LEASE:
            raise SettingsError(f"--lease is a number of seconds, above 0 and up to a year, not {seconds:g}.")
        self._seat = Seat(self.annotator, FILE_TAB)
        self._seconds = seconds or min(_LONGEST_LEASE, max(FILE_LEASE, settings.get("lease", 0.0)))
        self._is_asked_for = annotator is not None or seconds is not None
        self._before = [lease for lease in leases.live(store) if lease.seat == self._seat]

    def from_run(self, run: Run) -> list[Asked]:
        """After training and selecting, if that is due."""
        with run.turn():
            if self.is_shared:
                return Supply(run).ask(self._seat) or []
            return run.ask()

    def from_desk(self, store: Store, dataset: Dataset) -> list[Asked]:
        """Of what has been chosen already, as by the process that serves the page."""
        desk = Desk(store, dataset, store.waiting)
        return desk.take(self._seat, 0) or desk.take(self._seat, _query_size(store))

    def from_store(self, store: Store) -> list[Asked]:
        """Of the open query alone, where there is no data, or nothing to share."""
        live = leases.live(store)
        own = {lease.id for lease in live if lease.seat == self._seat}
        taken = {lease.id for lease in live if lease.seat.annotator != self.annotator}
        free = [item for item in store.waiting() if item.id in own or item.id not in taken]
        if self.annotator is None:
            return free
        return [item for item in free if item.id in own] or free[: _query_size(store)]

    @contextmanager
    def leasing(self, store: Store, items: list[Asked]) -> Iterator[list[str]]:
        """Put this around the writing of the file. If that fails, nothing new stays leased. Gives what to say."""
        if not self.is_shared or store.directory is None:
            yield []
            return
        if store.read_only:
            store = Store.existing(store.directory)
        if store.read_only and not self._is_asked_for:
            yield []
            return
        store.require_writable()
        leases.grant(store, self._seat, [item.id for item in items], self._seconds)
        try:
            yield [f"They are kept for this file until {_clock_time(time.time() + self._seconds)}."]
        except BaseException:
            self._restore(store, items)
            raise

    def _restore(self, store: Store, items: list[Asked]) -> None:
        if self._before:  # so these are the items of an earlier file
            leases.grant(store, self._seat, [item.id for item in items], self._before[0].until - time.time())
        else:
            leases.release(store, self._seat)

    def held_by_others(self, store: Store) -> str:
        """A sentence, if there are such items."""
        held = [lease for lease in leases.live(store) if lease.seat != self._seat]
        if not held:
            return ""
        names = sorted({lease.seat.annotator or OWNER for lease in held})
        first = _clock_time(min(lease.until for lease in held))
        return f"{counted(len(held), 'is', 'are')} with {listing(names, 10)}, and the first lease lapses at {first}."


def _clock_time(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))


def _query_size(store: Store) -> int:
    if store.is_estimate():
        return len(store.asked())
    return scheduled_size(store.get("settings"), store.last_query())
