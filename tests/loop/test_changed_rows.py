"""Labels follow their rows as the data changes, and none is lost or put on another row."""

import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import alloop
from alloop import AlloopWarning, Data, MismatchError
from alloop.loop import answers, holdout
from alloop.loop.loop import run_of
from alloop.store import edits
from alloop.store.run import Store

pytestmark = pytest.mark.filterwarnings("ignore::alloop.AlloopWarning")

RNG = np.random.default_rng(0)
WORDS = ["".join(RNG.choice(list("abcdefghijklmnop"), 6)) for _ in range(300)]
TEXTS = [" ".join([("card", "fee")[row % 2], *RNG.choice(WORDS, 6)]) for row in range(300)]
POOL = TEXTS[:40]
IDS = [f"t{row}" for row in range(40)]


def opened(directory, inputs, ids=None, known=None, **options):
    data = Data(inputs, ids=ids, known=known, classes=["card", "fee"])
    usual = {"initial": 10, "query_size": 10, "holdout": 0}
    return alloop.Loop(data, "linear", "random", directory=directory, **usual | options)


def answer(loop, truth=lambda item: item.input.split()[0]):
    given = {item.id: truth(item) for item in loop.ask()}
    loop.tell(given)
    return given


def labels(loop):
    return dict(zip(loop.labels().id, loop.labels().label, strict=True))


def awaiting(loop):
    return edits.awaiting_review(run_of(loop).store)


def reopened(*arguments, **options):
    """The loop, and its one warning."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        loop = opened(*arguments, **options)
    [warning] = caught
    return loop, str(warning.message)


@pytest.mark.parametrize("has_ids", [False, True])
def test_rows_are_added_removed_sorted_and_edited_at_once(has_ids, tmp_path):
    first = opened(tmp_path, POOL, IDS if has_ids else None)
    rows = [IDS.index(id) if has_ids else id for id in answer(first)]
    waiting = IDS.index(first.ask()[0].id) if has_ids else first.ask()[0].id
    removed, edited, *kept = rows
    texts = dict(enumerate(TEXTS[:50])) | {edited: f"{POOL[edited]} please"}
    order = sorted(texts.keys() - {removed, waiting}, key=texts.get)
    ids = [f"t{row}" for row in order] if has_ids else range(len(order))
    id_of = dict(zip(order, ids, strict=True))

    loop, said = reopened(tmp_path, [texts[row] for row in order], ids if has_ids else None)
    assert labels(loop) == {id_of[row]: POOL[row].split()[0] for row in (edited, *kept)}
    assert awaiting(loop) == {id_of[edited]: {"text": POOL[edited]}}
    assert "1 labelled row is gone" in said and "1 unanswered row is" in said
    assert f"again: ids {id_of[edited]!r}." in said
    assert loop.annotations().id[0] == (IDS[removed] if has_ids else None) and len(loop.annotations()) == 10
    store = run_of(loop).store
    with store.state() as state:
        assert [edits.fields(store, key) for key in state.removed.ballots] == [{"text": POOL[removed]}]
    assert len(loop.ask()) == 9
    loop.predict(["card"])
    assert sum(loop.history().class_counts.iloc[-1]) == 9 and loop.history().labels.iloc[-1] == 10

    loop, said = reopened(tmp_path, POOL, IDS if has_ids else None)
    assert "1 row has come back" in said and not awaiting(loop)
    assert labels(loop) == {IDS[row] if has_ids else row: POOL[row].split()[0] for row in rows}
    assert len(loop.ask()) == 10


def test_the_same_label_again_confirms_an_edited_row_once_and_costs_nothing(tmp_path):
    id, label = next(iter(answer(opened(tmp_path, POOL)).items()))
    texts = [f"{text} now" if row == id else text for row, text in enumerate(POOL)]
    opened(tmp_path, texts)
    loop, said = reopened(tmp_path, texts)
    assert f"ids {id}." in said
    loop.tell({id: None})
    assert id in awaiting(loop)
    loop.tell({id: label})
    loop.tell({id: label})
    assert not awaiting(loop) and len(loop.annotations()) == 11 and run_of(loop).store.spent() == 10
    answers.undo(run_of(loop).store, id)
    assert id in awaiting(loop)


@pytest.mark.parametrize(
    "texts", [TEXTS, [f"{('card', 'fee')[row % 2]} question number {row}" for row in range(300)]]
)
def test_a_new_row_in_the_place_of_a_deleted_one_does_not_inherit_its_label(texts, tmp_path):
    given = answer(opened(tmp_path, texts[:40]))
    replaced = list(given)[:4]
    changed = list(texts[:40])
    for offset, row in enumerate(replaced):
        changed[row] = texts[250 + 11 * offset]
    assert labels(opened(tmp_path, changed)) == {id: given[id] for id in list(given)[4:]}


def test_a_typo_and_a_change_of_case_in_every_row_are_edits(tmp_path):
    given = answer(opened(tmp_path, POOL))
    changed = [f"{text[:-2]}{text[-1]}".upper() for text in POOL]
    loop = opened(tmp_path, changed)
    assert labels(loop) == given and awaiting(loop).keys() == given.keys()


@pytest.mark.parametrize("form", [np.array, pd.DataFrame, lambda X: pd.DataFrame(X).assign(kind="a")])
def test_a_row_of_numbers_is_known_by_its_other_cells(form, tmp_path):
    X = np.random.default_rng(1).normal(size=(40, 4))
    given = answer(opened(tmp_path, form(X)), lambda item: "card")
    edited, replaced, *_ = given
    X[edited, 2] += 1
    X[replaced] += 1
    loop = opened(tmp_path, form(X))
    assert labels(loop).keys() == given.keys() - {replaced} and list(awaiting(loop)) == [edited]


def test_ids_that_were_numbered_anew_are_not_trusted(tmp_path):
    given = answer(opened(tmp_path, POOL, IDS))
    deleted = min(map(IDS.index, given))
    texts = [TEXTS[99], *POOL[:deleted], *POOL[deleted + 1 :]][::-1]
    loop = opened(tmp_path, texts, IDS)
    assert {texts[IDS.index(id)] for id in labels(loop)} == {POOL[IDS.index(id)] for id in given} - {
        POOL[deleted]
    }
    assert not awaiting(loop) and loop.annotations().id.isna().sum() == 1


def test_a_label_follows_a_renamed_picture_and_stays_with_a_repainted_one(tmp_path):
    from PIL import Image

    def paint(name, shade):
        Image.new("L", (8, 8), shade).save(tmp_path / "pictures" / name)

    def reopen():
        data = alloop.load_data(tmp_path / "pictures", classes=["card", "fee"])
        return alloop.Loop(data, "linear", "random", initial=6, holdout=0, directory=tmp_path / "run")

    (tmp_path / "pictures").mkdir()
    for shade in range(6):
        paint(f"{shade}.png", shade)
    answer(reopen(), lambda item: "fee" if item.id == "0.png" else "card")
    (tmp_path / "pictures/0.png").rename(tmp_path / "pictures/zero.png")
    paint("0.png", 100)
    paint("1.png", 101)
    loop = reopen()
    assert labels(loop) == {"zero.png": "fee"} | {f"{shade}.png": "card" for shade in range(1, 6)}
    assert awaiting(loop) == {"1.png": {}}


def test_copies_keep_their_own_labels(tmp_path):
    texts = ["one", "same", "two", "same", "three", "same", "four"]
    known = {0: "card", 1: "card", 2: "card", 3: "fee"}
    opened(tmp_path / "numbers", texts, known=known)
    loop = opened(tmp_path / "numbers", [texts[0], *texts[2:]])
    assert labels(loop) == {0: "card", 1: "card", 2: "fee", 4: "card"}  # a spare copy takes the deleted one's
    opened(tmp_path / "ids", texts, IDS[:7], known={IDS[row]: label for row, label in known.items()})
    loop = opened(
        tmp_path / "ids", ["one", "same, edited", "two", "three", "same", "four"], [*IDS[:3], *IDS[4:7]]
    )
    assert labels(loop) == {"t0": "card", "t1": "card", "t2": "card"}
    with pytest.raises(alloop.DataError, match="'t3' has been removed"):
        loop.tell({"t3": "card"})


def test_an_edited_row_that_came_with_its_label_is_counted_once(tmp_path):
    opened(tmp_path, POOL, known={0: "card", 1: "fee"})
    loop = opened(tmp_path, ["card", *POOL[1:]], known={0: "card", 1: "fee"})
    assert len(loop.annotations()) == run_of(loop).store.spent() == 2


@pytest.mark.parametrize("ids", [None, IDS])
def test_another_file_is_refused_until_the_user_insists_on_that_one(ids, tmp_path):
    given = answer(opened(tmp_path, POOL, ids))
    before = (tmp_path / "run.sqlite").read_bytes()
    with pytest.raises(MismatchError, match="10 of its 10 labelled rows") as refusal:
        opened(tmp_path, TEXTS[100:140], ids)
    assert (tmp_path / "run.sqlite").read_bytes() == before
    Path(re.search(r"empty file (\S+)", str(refusal.value))[1]).touch()
    with pytest.raises(MismatchError):
        opened(tmp_path, TEXTS[200:240], ids)
    assert len(opened(tmp_path, TEXTS[100:140], ids).annotations()) == 10
    assert labels(opened(tmp_path, POOL, ids)) == given


def test_a_loop_that_was_open_during_a_removal_must_be_opened_again(tmp_path):
    old = opened(tmp_path, POOL, IDS)
    row = IDS.index(next(iter(answer(old))))
    opened(tmp_path, POOL[:row] + POOL[row + 1 :], IDS[:row] + IDS[row + 1 :])
    with pytest.raises(MismatchError, match="Open it again"):
        old.ask()


def test_the_estimate_leaves_out_held_out_rows_that_were_removed_or_edited_and_says_so(tmp_path):
    ids = [f"t{row}" for row in range(300)]
    options = {"holdout": 0.3, "initial": 100}
    loop = opened(tmp_path, TEXTS, ids, **options)
    given = answer(loop)
    loop.ask()
    asked = run_of(loop).store.asked()
    removed, edited, *_ = (id for id in given if asked[id].holdout)
    rewritten = {edited, *(id for id in given if not asked[id].holdout)}  # some of these land in the reserve
    texts = {id: f"{text} too" if id in rewritten else text for id, text in zip(ids, TEXTS, strict=True)}
    del texts[removed]
    loop = opened(tmp_path, list(texts.values()), list(texts), **options)
    assert "measured before the last change" in holdout.latest_metrics(Store.existing(tmp_path))[holdout.NOTE]
    loop.predict(["card"])
    metrics = holdout.latest_metrics(Store.existing(tmp_path))
    assert (
        metrics["holdout_labels"] == 28
        and "removed or edited after their answer (2)" in metrics[holdout.NOTE]
    )
    assert len(run_of(loop).pool().training_rows) == 71


def test_the_command_line_lists_and_confirms_edited_rows(cli, tmp_path):
    pd.DataFrame({"text": POOL}).to_csv("data.csv", index=False)
    cli("label", "data.csv", "--out", "run", "--classes", "card,fee", "--model", "linear", "--files")
    store = Store.existing(tmp_path / "run")
    one, other, *_ = given = {id: POOL[id].split()[0] for id in store.asked()}
    answers.tell(store, given, answers.Source.PERSON, "a")
    texts = [f"{text} today" if row in (one, other) else text for row, text in enumerate(POOL)]
    pd.DataFrame({"text": texts}).to_csv("data.csv", index=False)
    with pytest.warns(AlloopWarning, match="alloop edited run"):
        assert cli("export", "run")[0] == 0
    assert f"{one}: {given[one]}\n  Before  {POOL[one]}\n  Now     {texts[one]}\n" in cli("edited", "run")[1]
    assert "No edited row with the id '99'" in cli("edited", "run", one, 99, "--confirm")[1]
    assert "Confirmed 1 label." in cli("edited", "run", one, "--confirm")[1]
    assert list(edits.awaiting_review(store)) == [other] and store.labels() == given and store.spent() == 20
