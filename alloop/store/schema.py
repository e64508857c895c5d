"""The tables of a run. docs/formats.md describes each column.

Names, ids and labels are JSON, so that 7 and "7" stay apart. Within a label, a class is its id.
"""

REMOVED = "removed"  # an item whose row has left the data has the id {"removed": its former id, or null}

RUN_TABLES = (
    """CREATE TABLE classes (
        class INTEGER PRIMARY KEY,
        name TEXT NOT NULL,
        source TEXT NOT NULL,
        checksum INTEGER NOT NULL)""",
    """CREATE TABLE class_changes (
        seq INTEGER PRIMARY KEY,
        action TEXT NOT NULL,
        class INTEGER NOT NULL REFERENCES classes,
        value TEXT NOT NULL,
        last_annotation INTEGER NOT NULL,
        revision INTEGER NOT NULL,
        time REAL NOT NULL,
        checksum INTEGER NOT NULL)""",
    """CREATE TABLE items (
        item INTEGER PRIMARY KEY,
        content INTEGER NOT NULL,
        id TEXT NOT NULL,
        view TEXT,
        checksum INTEGER NOT NULL)""",
    """CREATE TABLE edits (
        item INTEGER NOT NULL REFERENCES items,
        last_annotation INTEGER NOT NULL,
        content INTEGER NOT NULL,
        view TEXT)""",
    "CREATE TABLE settings (settings INTEGER PRIMARY KEY, description TEXT NOT NULL UNIQUE)",
    """CREATE TABLE queries (
        round INTEGER PRIMARY KEY,
        seconds REAL NOT NULL,
        settings INTEGER NOT NULL REFERENCES settings,
        strategy_revision INTEGER NOT NULL)""",
    """CREATE TABLE asked (
        seq INTEGER PRIMARY KEY,
        round INTEGER NOT NULL,
        item INTEGER NOT NULL UNIQUE REFERENCES items,
        score REAL,
        prediction TEXT NOT NULL,
        confidence REAL,
        holdout INTEGER NOT NULL)""",
    """CREATE TABLE annotations (
        seq INTEGER PRIMARY KEY,
        round INTEGER NOT NULL,
        item INTEGER NOT NULL REFERENCES items,
        annotator TEXT,
        value TEXT NOT NULL,
        source TEXT NOT NULL,
        time REAL NOT NULL,
        supersedes INTEGER REFERENCES annotations,
        checksum INTEGER NOT NULL)""",
    """CREATE TABLE rounds (
        seq INTEGER PRIMARY KEY,
        round INTEGER NOT NULL,
        last_annotation INTEGER NOT NULL,
        checkpoint TEXT,
        metrics TEXT NOT NULL,
        settings INTEGER NOT NULL REFERENCES settings,
        learner_revision INTEGER NOT NULL,
        revision INTEGER NOT NULL)""",
    """CREATE TABLE flags (
        item INTEGER NOT NULL REFERENCES items,
        annotator TEXT,
        note TEXT,
        time REAL NOT NULL)""",
    """CREATE TABLE leases (
        item INTEGER NOT NULL REFERENCES items,
        annotator TEXT,
        tab TEXT NOT NULL,
        until REAL NOT NULL)""",
    """CREATE TABLE spares (
        id TEXT NOT NULL,
        score REAL,
        prediction TEXT NOT NULL,
        confidence REAL,
        holdout INTEGER NOT NULL)""",
    """CREATE TABLE draws (
        item INTEGER NOT NULL UNIQUE REFERENCES items,
        pool TEXT NOT NULL,
        population INTEGER NOT NULL,
        last_annotation INTEGER NOT NULL)""",
    """CREATE TABLE probes (
        round INTEGER PRIMARY KEY,
        labels INTEGER NOT NULL,
        predictions BLOB NOT NULL)""",
    "CREATE INDEX rounds_by_number ON rounds (round)",
    """CREATE TRIGGER annotations_are_not_changed BEFORE UPDATE ON annotations
        BEGIN SELECT RAISE(ABORT, 'annotations are only added'); END""",
    # A comparison may take back a simulated query, whose labels can be had again for nothing.
    """CREATE TRIGGER annotations_are_not_deleted BEFORE DELETE ON annotations WHEN old.source != 'simulated'
        BEGIN SELECT RAISE(ABORT, 'annotations are only added'); END""",
)


def signed(content: int) -> int:
    """A 64-bit hash in the range of SQLite's integers."""
    return (content + 2**63) % 2**64 - 2**63


def unsigned(stored: int) -> int:
    return stored % 2**64
