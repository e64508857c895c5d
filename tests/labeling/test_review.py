"""Review, flags, guidelines and confusions, through the page's routes."""

import json

import numpy as np
import pytest

from alloop.cli import estimate
from alloop.errors import AlloopWarning
from alloop.labeling.session import Session
from alloop.loop.desk import record_items
from alloop.store.records import Asked
from tests.labeling.visitors import Site

CLASSES = ["card", "fee", "pin"]
TEXTS = [f"about {CLASSES[row % 3]} number {row}" for row in range(60)]


@pytest.fixture
def site(tmp_path):
    return lambda **options: Site.of_table(tmp_path, {"text": TEXTS}, CLASSES, **options)


def listed(visitor, show, **more):
    return [int(card["id"]) for card in visitor.get("review", show=show, **more)["items"]]


@pytest.fixture
def team(site):
    opened = site()
    a, b, c = map(opened.visitor, "abc")
    a.answer(0, "card")
    a.answer(1, "fee")
    b.answer(1, "pin")
    b.answer(2, None)
    a.answer(3, "card")
    b.answer(3, "card")
    c.answer(3, "fee")
    b.post("bulk", {"answers": [opened.named(4, label="fee")]})
    opened.owner.answer(5, "pin")
    return opened


def test_the_owner_reviews_everything_newest_first(team):
    owner = team.owner
    reply = owner.get("review")
    assert reply["counts"] == {
        "skipped": 1,
        "bulk": 1,
        "disputed": 2,
        "flagged": 0,
        "edited": 0,
        "suspects": 0,
    }
    assert (reply["total"], reply["more"], reply["annotators"]) == (6, False, [None, "a", "b", "c"])
    assert listed(owner, "all") == [5, 4, 3, 2, 1, 0]
    assert listed(owner, "class", value="card") == [3, 0]
    assert listed(owner, "annotator", value="a") == [3, 1, 0]
    assert listed(owner, "annotator", value="") == [5]
    assert (listed(owner, "skipped"), listed(owner, "bulk")) == ([2], [4])
    assert "Unknown class" in owner.refused("review", show="class", value="cart")


def test_the_least_sure_dispute_comes_first_and_a_ruling_ends_it(team):
    owner = team.owner
    first, second = owner.get("review", show="disputed")["items"]
    assert (first["id"], first["confidence"], second["confidence"]) == ("1", 0.5, pytest.approx(2 / 3))
    assert [(vote["annotator"], vote["label"]) for vote in first["votes"]] == [("a", "fee"), ("b", "pin")]
    owner.answer(1, "pin", correcting=True)
    owner.answer(4, "pin", correcting=True)
    assert (listed(owner, "disputed"), listed(owner, "bulk")) == ([3], [])
    card = owner.get("review")["items"][1]
    assert (card["label"], card["ruled"], card["disputed"], card["confidence"]) == ("pin", True, False, None)
    assert card["votes"][-1] == {"annotator": None, "label": "pin", "source": "ruling"}


def test_an_annotator_reviews_only_their_own_answers(team):
    c = team.visitor("c")
    reply = c.get("review")
    [card] = reply["items"]
    assert (card["label"], card["votes"], card["disputed"], card["own"]) == ("fee", [], False, True)
    assert reply["annotators"] == [] and not any(reply["counts"].values())
    assert (listed(c, "class", value="fee"), listed(c, "class", value="card")) == ([3], [])
    for show in ("annotator", "disputed", "edited"):
        c.refused("review", show=show, value="a", status=403)


def test_sets_are_reviewed_by_each_class_and_in_pages(site):
    opened = site(task="multilabel")
    answers = [opened.named(id, label=["card", "fee"][: 1 + id % 2]) for id in range(30)]
    opened.owner.post("bulk", {"answers": answers})
    assert listed(opened.owner, "class", value="fee") == list(range(29, 0, -2))
    assert opened.owner.get("review", show="class", value="card")["more"]
    assert listed(opened.owner, "class", value="card", offset=24) == [5, 4, 3, 2, 1, 0]


def test_flags_are_seen_by_their_author_and_the_owner(site):
    opened = site()
    a, b, owner = opened.visitor("a"), opened.visitor("b"), opened.owner

    def notes(visitor):
        cards = visitor.get("review", show="flagged")["items"]
        return [(card["id"], flag["annotator"], flag["note"]) for card in cards for flag in card["flags"]]

    a.post("flag", opened.named(7, note="<b>two</b> topics"))
    b.post("flag", opened.named(7, note=""))
    b.post("flag", opened.named(8, note="cut off"))
    assert notes(a) == [("7", "a", "<b>two</b> topics")]
    assert notes(owner) == [("8", "b", "cut off"), *notes(a), ("7", "b", "")]
    assert "1,000 characters" in a.refused("flag", opened.named(7, note="x" * 1001))
    a.post("flag", opened.named(8, note=None))
    a.post("flag", opened.named(7, note=None))
    assert notes(owner) == [("8", "b", "cut off"), ("7", "b", "")]
    owner.post("flag", opened.named(8, note=None))
    assert notes(b) == [("7", "b", "")]


def test_only_the_owner_writes_the_guidelines(site):
    opened = site()
    a = opened.visitor("a")
    assert a.get("guidelines") == {"text": ""}
    opened.owner.post("guidelines", {"text": "Fees first.\n  Then cards."})
    a.refused("guidelines", {"text": "Anything goes."}, status=403)
    assert "20,000" in opened.owner.refused("guidelines", {"text": "x" * 20_001})
    assert a.get("guidelines") == {"text": "Fees first.\n  Then cards."}


@pytest.mark.parametrize(
    ("task", "predicted_and_given", "expected"),
    [
        (
            None,
            [("card", "fee"), ("card", "fee"), ("fee", "card"), ("pin", "pin"), ("pin", None), (None, "pin")],
            [("card", "fee", 2), ("fee", "card", 1)],
        ),
        (
            "multilabel",
            [(["card"], ["card", "fee"]), (["pin"], ["fee"]), ([], []), (["pin"], ["pin"]), (None, ["fee"])],
            [("not fee", "fee", 2), ("pin", "not pin", 1)],
        ),
    ],
)
def test_confusions_compare_the_prediction_at_asking_with_the_label(
    task, predicted_and_given, expected, site
):
    opened = site(task=task)
    assert opened.owner.get("confusions")["of"] == 0
    for id, (predicted, given) in zip(opened.unasked(), predicted_and_given, strict=False):
        record_items(opened.store, opened.session.dataset, [id])
        opened.store.add_asked([Asked(id, 0, prediction=predicted)])
        opened.owner.answer(id, given)
    reply = opened.owner.get("confusions")
    assert [(pair["predicted"], pair["given"], pair["count"]) for pair in reply["pairs"]] == expected
    assert reply["of"] == 4 and "no error rate" in reply["note"]


def test_an_estimate_offers_only_its_sample_and_shows_no_prediction(tmp_path, monkeypatch):
    np.save(tmp_path / "outputs.npy", np.random.default_rng(0).normal(size=(40, 3)) + np.array([0, 0, 9]))
    (tmp_path / "new.csv").write_text("\n".join(["text", *(f"a new message {row}" for row in range(40))]))
    reviews = []

    def sit(session: Session, *_, **__):
        opened = Site.__new__(Site)
        opened.serve(session)
        owner = opened.owner
        id = owner.answer_next("card")
        refusals = [
            owner.refused("search", words="new"),
            owner.refused("search", **opened.like(id)),
            owner.refused("bulk/offer", opened.named(id)),
            owner.refused("bulk", {"answers": []}),
            owner.refused("confusions"),
        ]
        assert all("estimate of accuracy" in refusal for refusal in refusals)
        reviews.append(owner.get("review"))

    monkeypatch.setattr(estimate, "sit", sit)
    options = {"saved": tmp_path / "outputs.npy", "classes": ",".join(CLASSES), "budget": 5}
    estimate.estimate(str(tmp_path / "new.csv"), out=tmp_path / "estimate", **options)
    [review] = reviews
    assert review["total"] == 1 and "pin" not in json.dumps(review)


def test_an_edited_row_is_listed_with_its_former_text_until_its_label_is_confirmed(tmp_path):
    opened = Site.of_table(tmp_path, {"id": range(100, 160), "text": TEXTS}, CLASSES)
    a = opened.visitor("a")
    edited, removed = (a.get("search", words=f'"{text}"')["items"][0] for text in TEXTS[:2])
    for card in (edited, removed):
        a.post("answer", {"id": card["id"], "key": card["key"], "label": "card"})
        a.post("flag", {"id": card["id"], "key": card["key"], "note": "odd"})
    columns = {"id": [100, *range(102, 160)], "text": ["about a new card", *TEXTS[2:]]}
    with pytest.warns(AlloopWarning):
        owner = Site.of_table(tmp_path, columns, CLASSES).owner
    assert listed(owner, "all") == listed(owner, "flagged") == [100]
    [card] = owner.get("review", show="edited")["items"]
    assert (card["before"], card["fields"]) == ([["text", TEXTS[0]]], [["text", "about a new card"]])
    owner.post("answer", {"id": card["id"], "key": card["key"], "label": "card", "correcting": True})
    assert listed(owner, "edited") == []
