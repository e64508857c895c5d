"""Classes are renamed, merged and removed, and everything that names one follows."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression

import alloop
from alloop import AlloopWarning, Data, DataError, MismatchError
from alloop.labeling.session import Session
from alloop.labeling.training.trainer import BackgroundTrainer
from alloop.loop import answers, classes, holdout
from alloop.loop.loop import run_of
from alloop.store.leases import Seat
from alloop.store.rescue import rescue
from alloop.store.run import Store
from tests.labeling.visitors import Site
from tests.support import net, points, small_loop

NAMES = ["a", "b", "c"]
X, Y = points(60)
X = X + 4 * np.eye(3, 6, dtype=np.float32)[Y]
TRUTH = [NAMES[y] for y in Y]


def opened(directory, names=NAMES, model="linear", loss=None, **data):
    options = {"initial": 12, "query_size": 6, "holdout": 0, **({"loss": loss} if loss else {})}
    return alloop.Loop(Data(X, classes=names, **data), model, "margin", directory=directory, **options)


def answer(loop, **who):
    given = {item.id: TRUTH[item.id] for item in loop.ask(**who)}
    loop.tell(given, **who)
    return given


def labels(loop):
    return dict(zip(loop.labels().id, loop.labels().label, strict=True))


@pytest.mark.parametrize("model", ["linear", LogisticRegression()], ids=["linear", "estimator"])
def test_a_rename_reaches_an_open_loop_its_saved_model_and_data_in_either_spelling(model, tmp_path):
    known = {0: "a", 1: "b"}
    loop = opened(tmp_path, model=model, known=known, test=(X, TRUTH))
    given = known | answer(loop)
    waiting = loop.ask()
    classes.rename(Store.existing(tmp_path), "A", "z")

    def new(name):
        return name.replace("a", "z")

    assert labels(loop) == {id: new(label) for id, label in given.items()}
    assert [item.prediction for item in loop.ask()] == [new(item.prediction) for item in waiting]
    assert alloop.load_model(tmp_path).predict(X[:3]).prediction.tolist() == ["z", "b", "c"]
    assert loop.predict(X[:3]).prediction.tolist() == ["z", "b", "c"]
    answer(loop)  # in the old names
    old = opened(tmp_path, model=model, known=known, test=(X, TRUTH))
    respelt = opened(
        tmp_path, ["b", "c", "z"], model, known={0: "z", 1: "b"}, test=(X, list(map(new, TRUTH)))
    )
    assert len(old.annotations()) == 18 and run_of(old).store.classes() == ["z", "b", "c"]
    respelt.ask()
    assert respelt.history().accuracy.iloc[-1] > 0.9
    with pytest.raises(MismatchError, match="test set was"):
        opened(tmp_path, model=model, test=(X, TRUTH[::-1]))


def test_a_merge_and_its_undo_keep_the_answers_between_and_the_history_aligned(tmp_path):
    loop = opened(tmp_path, test=(X, TRUTH))
    given = answer(loop)
    loop.ask()
    [[a, b, c]] = loop.history().class_counts
    store = Store.existing(tmp_path)
    classes.merge(store, "a", "c")
    assert store.has_untrained_answers() and "measured before" in holdout.latest_metrics(store)[holdout.NOTE]
    between = {id: label.replace("a", "c") for id, label in answer(loop).items()}
    loop.ask()
    assert loop.history().class_counts[0] == [b, a + c] and loop.history().accuracy[1] > 0.9
    with pytest.warns(AlloopWarning, match="fitted again"):
        assert loop.predict(X[:3], round=0).prediction.tolist() == ["c", "b", "c"]
    classes.undo(store)
    assert labels(loop) == given | between
    assert loop.history().class_counts[0] == [a, b, c]


def test_another_merge_after_an_undo_is_not_served_by_the_model_of_the_first(tmp_path):
    loop, other = opened(tmp_path), opened(tmp_path)
    answer(loop)
    store = Store.existing(tmp_path)
    classes.merge(store, "a", "b")
    assert loop.predict(X[:1]).prediction[0] == "b"
    classes.undo(store)
    classes.merge(store, "a", "c")
    assert other.predict(X[:1]).prediction[0] == loop.predict(X[:1]).prediction[0] == "c"


def test_the_items_of_a_removed_class_are_asked_again_within_the_budget(tmp_path):
    def reopen():
        data = Data(X, classes=NAMES, known={0: "a", 1: "b"}, test=(X, TRUTH))
        return alloop.Loop(data, "linear", "margin", initial=12, budget=12, directory=tmp_path)

    loop = reopen()
    given = {0: "a", 1: "b"} | answer(loop)
    assert loop.ask() is None
    lost = {id for id, label in given.items() if label == "a"}
    assert f"{len(lost)} items that had it will be asked again" in classes.remove(
        Store.existing(tmp_path), "a"
    )
    loop = reopen()
    assert {item.id for item in loop.ask()} == lost
    assert set(loop.annotations().query("not current").label) == {"a"}
    with pytest.raises(DataError, match="'a' was removed"):
        loop.tell({0: "a"})
    loop.tell({0: "c"})
    with pytest.warns(AlloopWarning, match="20 rows of the test set"):
        loop.predict(X[:1])
    classes.undo(Store.existing(tmp_path))
    assert labels(loop) == given | {0: "c"} and loop.ask() is None
    answers.undo(run_of(loop).store, 0)
    assert labels(loop) == given


def test_other_votes_stand_while_a_class_is_removed_and_a_later_word_of_the_owner_outlasts_the_undo():
    loop = opened(None)
    tied, ruled, skipped, *_ = (item.id for item in loop.ask())
    store = run_of(loop).store
    loop.tell({tied: "a", ruled: "a", skipped: None}, annotator="p")
    loop.tell({tied: "b", skipped: "a"}, annotator="q")
    loop.tell({ruled: "b"})
    loop.tell({ruled: "a"})
    assert "On 1 more, other people's votes now stand" in classes.remove(store, "a")
    assert labels(loop) == {tied: "b"}
    loop.tell({ruled: "c"})
    loop.tell({skipped: None}, annotator="p")
    assert skipped not in [item.id for item in store.unanswered()]
    classes.undo(store)
    assert store.labels() == {tied: "a", ruled: "c", skipped: "a"}


def test_sets_of_classes_lose_a_removed_class_and_name_a_merged_one_once(tmp_path):
    known = {0: ["a", "c"], 1: ["b"], 2: ["a", "b", "d"]}
    loop = opened(tmp_path, [*NAMES, "d"], known=known)
    store = Store.existing(tmp_path)
    classes.merge(store, "a", "d")
    classes.remove(store, "b")
    assert labels(opened(tmp_path, [*NAMES, "d"], known=known)) == {0: ["c", "d"], 1: [], 2: ["d"]}
    assert store.task().parse_cell("A|b") == ["d"] and store.task().parse_cell("b") == []
    assert "Brought back b, with its 2 labels" in classes.add(store, "b")
    for _ in range(3):
        classes.undo(store)
    assert labels(loop) == known and len(loop.annotations()) == 3


def test_removing_the_only_class_that_has_labels_leaves_a_run_that_goes_on(tmp_path):
    loop = opened(tmp_path)
    loop.tell({item.id: "a" for item in loop.ask()})
    loop.ask()
    classes.remove(Store.existing(tmp_path), "a")
    assert loop.model is None and len(loop.ask(annotator="p")) == 6


@pytest.mark.parametrize("reopens", [False, True])
def test_a_network_of_a_fixed_width_is_narrowed(reopens, tmp_path):
    def reopen():
        return small_loop(Data(X, classes=NAMES), model=net, directory=tmp_path, holdout=0)

    loop = reopen()
    answer(loop)
    classes.merge(Store.existing(tmp_path), "a", "b")
    with pytest.warns(AlloopWarning, match="last layer is resized"):
        (reopen() if reopens else loop).ask()
    assert alloop.load_model(tmp_path, net).classes == ["b", "c"]


def test_a_collate_function_is_given_the_names_that_it_knows(tmp_path):
    def collate(rows):
        inputs, names = zip(*rows, strict=True)
        return torch.stack(inputs), torch.tensor([NAMES.index(name) for name in names])

    rows = list(zip(torch.tensor(X), TRUTH, strict=True))
    data = Data(rows, classes=NAMES, collate=collate)
    loop = small_loop(data, model=net, directory=tmp_path, initial=12, training={"epochs": 40, "lr": 0.05})
    answer(loop)
    classes.rename(Store.existing(tmp_path), "c", "z")
    classes.merge(Store.existing(tmp_path), "a", "b")
    with pytest.warns(AlloopWarning, match="resized"):
        assert loop.predict(data).prediction[:3].tolist() == ["b", "b", "z"]


def test_class_weights_follow_a_rename(tmp_path):
    loop = opened(tmp_path, model=LogisticRegression(), loss={"a": 5, "b": 2})
    answer(loop)
    classes.rename(Store.existing(tmp_path), "a", "z")
    loop.ask()
    assert run_of(loop).setup.learner.loss.by_name == {"z": 5, "b": 2}
    assert opened(tmp_path, model=LogisticRegression()).settings()["loss"] == {"z": 5, "b": 2}


def test_a_name_never_comes_to_mean_another_class_unless_it_was_undone(tmp_path):
    store = run_of(opened(tmp_path)).store
    classes.rename(store, "a", "z")
    for wrong, message in [
        (lambda: classes.rename(store, "b", "A"), "former name of 'z'"),
        (lambda: classes.add(store, "a"), "former name of 'z'"),
        (lambda: classes.rename(store, "b", "c"), "merge them"),
        (lambda: classes.remove(store, "a"), "is now 'z'"),
        (lambda: classes.merge(store, "b", "b"), "into itself"),
        (lambda: classes.rename(store, "b", " "), "printable"),
        (lambda: classes.describe(store, "b", "x" * 2001), "Shorten"),
    ]:
        with pytest.raises(DataError, match=message):
            wrong()
    classes.undo(store)
    assert store.task().check("z") == "a"
    classes.rename(store, "b", "z")
    classes.remove(store, "c")
    assert store.task().check("z") == store.task().check("b") == "z"
    with pytest.raises(DataError, match="two classes must remain"):
        classes.merge(store, "a", "z")
    with pytest.raises(MismatchError, match="alloop classes"):
        opened(tmp_path, ["a", "y"])


def test_adding_a_class_can_be_undone_until_it_is_used():
    loop = opened(None)
    store = run_of(loop).store
    classes.add(store, "d")
    classes.undo(store)
    assert store.classes() == NAMES
    classes.add(store, "d")
    loop.tell({loop.ask()[0].id: "d"})
    assert classes.last_change(store) is None and store.classes() == [*NAMES, "d"]


def test_a_rescue_knows_of_changed_classes_and_removed_rows(tmp_path):
    opened(tmp_path, [*NAMES, "d"], known={0: "a", 1: "b", 2: "c", 3: "d"})
    with pytest.warns(AlloopWarning):
        alloop.Loop(Data(X[1:], classes=[*NAMES, "d"]), directory=tmp_path)
    store = Store.existing(tmp_path)
    classes.rename(store, "a", "z")
    classes.merge(store, "b", "z")
    classes.remove(store, "c")
    assert rescue(tmp_path).table[["id", "label"]].to_numpy().tolist() == [
        [None, "z"],
        [0, "z"],
        [1, "c"],
        [2, "d"],
    ]
    with closing(sqlite3.connect(tmp_path / "run.sqlite")) as connection, connection:
        connection.execute("UPDATE class_changes SET class = 4 WHERE seq = 2")
    with pytest.raises(alloop.StoreError, match="checksum"):
        Store.existing(tmp_path).labels()
    assert rescue(tmp_path).table.label.tolist() == ["a", "b", "c", "d"]
    assert "its first name" in rescue(tmp_path).damage[0]


def test_a_simulation_and_an_estimate_keep_their_classes(cli, tmp_path):
    alloop.Loop(Data(X, TRUTH), "linear", "random", initial=6, budget=6, directory="simulated").run()
    assert "holds a simulation" in cli("classes", "simulated", "--rename", "a", "z")[1]
    model = LogisticRegression().fit(X, TRUTH)
    alloop.estimate_accuracy(model, X, lambda item: TRUTH[item.id], budget=10, directory="estimate")
    assert "holds an estimate" in cli("classes", "estimate", "--merge", "a", "b")[1]


@pytest.mark.parametrize("named", ["crad,fee,pin,spam", "card,fee"])
def test_the_command_line_goes_on_with_old_names_in_flags_cells_and_spreadsheets(
    named, cli, tmp_path, recwarn
):
    texts = [f"{('crad', 'fee', 'pin', 'spam')[row % 4]} number {row}" for row in range(40)]
    cells = ["crad", "fee", "pin", "spam"] + [""] * 36
    pd.DataFrame({"text": texts, "label": cells}).to_csv("data.csv", index=False)
    start = ["label", "data.csv", "--out", "run", "--model", "linear", "--files", "--classes"]
    cli(*start, "crad,fee,pin,spam")
    cli("export", "run", "query.csv")
    query = pd.read_csv("query.csv")
    query.assign(label=query.text.str.split().str[0].replace("spam", "pin")).to_csv("query.csv", index=False)
    assert "one change at a time" in cli("classes", "run", "--remove", "spam", "--undo")[1]
    for change in (["--rename", "crad", "card"], ["--merge", "pin", "fee"], ["--remove", "spam"]):
        assert cli("classes", "run", *change)[0] == 0
    assert cli("classes", "run", "--describe", "fee", "A charge")[1].splitlines() == [
        "Described fee.",
        "card        1",
        "fee         2  A charge",
        "--undo would take back: Described fee.",
    ]
    assert "Stored 16 labels" in cli("import", "run", "query.csv")[1]
    recwarn.clear()
    assert cli(*start, named)[0] == 0 and not recwarn.list
    store = Store.existing(tmp_path / "run")
    assert store.classes() == ["card", "fee"] and [item.id for item in store.unanswered()] == [3]
    assert cli("predict", "run")[0] == 0
    assert set(pd.read_csv("run/labelled.csv").alloop_label) == {"card", "fee"}
    classes.rename(store, "card", "cards")
    assert alloop.load_model("run/model.safetensors").classes == ["cards", "fee"]


def test_the_page_changes_classes_and_takes_an_answer_in_a_former_name(tmp_path):
    site = Site.of_table(tmp_path, {"text": [f"{TRUTH[row]} row {row}" for row in range(30)]}, NAMES)
    owner, visitor = site.owner, site.visitor("p")
    first = visitor.answer_next("c")
    revision = site.store.class_revision()
    visitor.refused("classes", {"action": "remove", "name": "a"}, status=403)
    assert "'to'" in owner.refused("classes", {"action": "rename", "name": "a"})
    assert owner.post("classes", {"action": "rename", "name": "a", "to": "z"}) == {"said": "Renamed a to z."}
    owner.post("classes", {"action": "describe", "name": "z", "description": "<b>last</b>"})
    visitor.answer_next("a")
    owner.post("classes", {"action": "remove", "name": "c"})
    assert visitor.get("classes") == {
        "classes": [
            {"name": "z", "count": 1, "description": "<b>last</b>"},
            {"name": "b", "count": 0, "description": ""},
        ],
        "last_change": "Removed c",
    }
    visitor.post("leave", {})
    assert visitor.get("state")["item"]["id"] == str(first) and site.store.class_revision() == revision + 3
    assert "'c' was removed" in visitor.refused("answer", site.named(first, label="c"))
    assert owner.post("classes", {"action": "undo"}) == {"said": "Undone: Removed c."}
    assert site.store.labels()[first] == "c"


def test_cells_of_marks_keep_the_order_that_they_were_written_in(cli, tmp_path):
    cells = ["[1, 0, 1]", "[0, 1, 0]"] + [""] * 10
    pd.DataFrame({"text": [f"row number {row}" for row in range(12)], "label": cells}).to_csv(
        "data.csv", index=False
    )
    start = ["label", "data.csv", "--out", "run", "--model", "linear", "--files", "--task", "multilabel"]
    cli(*start, "--classes", "a,b,c")
    store = Store.existing(tmp_path / "run")
    classes.remove(store, "a")
    assert cli(*start)[0] == 0 and store.labels() == {0: ["c"], 1: ["b"]}
    classes.rename(store, "b", "z")
    assert cli(*start)[0] == 0 and store.labels() == {0: ["c"], 1: ["z"]} and len(store.annotations()) == 2


def test_a_training_process_follows_a_merge_that_another_process_makes(tmp_path):
    loop = opened(tmp_path)
    answer(loop)
    run = run_of(loop)
    with run.locked(), closing(BackgroundTrainer(run)) as trainer:
        session = Session(run, trainer)
        session.current(Seat())
        trainer.wait()
        assert len(run.store.latest_round().metrics["class_counts"]) == 3
        classes.merge(Store.existing(tmp_path), "a", "c")
        assert "a" not in {item.prediction for item in run.store.unanswered()}
        session.current(Seat())
        trainer.wait()
        assert session.error is None and not run.store.has_untrained_answers()
    assert alloop.load_model(tmp_path).predict(X[:3]).prediction.tolist() == ["c", "b", "c"]
