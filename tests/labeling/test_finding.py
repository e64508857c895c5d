"""Search, and labelling a screenful of like items, through the page's routes."""

import threading

import numpy as np
import pytest
from PIL import Image

from alloop.labeling.finding import likeness
from alloop.labeling.finding.words import folded, terms
from alloop.loop.reserve import reserved
from tests.labeling.visitors import Site

TOPICS = ["my card broke", "send the money", "the parcel is lost"]
TEXTS = [f"{TOPICS[row % 3]} number {row}" for row in range(90)]
CLASSES = ["card", "money", "parcel"]


@pytest.fixture
def site(tmp_path):
    def opened(columns=None, **options):
        return Site.of_table(tmp_path, columns or {"text": TEXTS}, CLASSES, **options)

    return opened


def ids(reply):
    return [int(card["id"]) for card in reply["items"]]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Café  CRÈME", "cafe\u0301 creme"),
        ("Straße", "STRASSE"),
        ("ＡＴＭ ﬁx ㎒", "atm fix mhz"),
        ("İstanbul Łódź", "istanbul lodz"),
        ("ΟΔΌΣ", "οδος"),
        ("مَكْتَب", "مكتب"),
        ("don’t", "don't"),
    ],
)
def test_spellings_of_one_word_fold_alike(one, other):
    assert folded(one) == folded(other)


@pytest.mark.parametrize(("word", "text"), [("かき", "がき"), ("कल", "काल"), ("하", "한")])
def test_marks_that_make_another_word_are_kept(word, text):
    assert folded(word) not in folded(text)


def test_a_query_has_words_and_phrases():
    assert terms('Fee “top  up” x "left open') == ["top up", "left open", "fee", "x"]


def test_every_word_must_match_as_text_and_whole_words_come_first(site):
    texts = ["discard the fee", "Fee for my CARD", "card only", "a.*b (x", "axxb", "我的卡丢了", "fee, card"]
    owner = site({"text": texts}).owner
    assert ids(owner.get("search", words="card fee")) == [1, 6, 0]
    assert ids(owner.get("search", words='"my card"')) == [1]
    assert ids(owner.get("search", words='"card my"')) == []
    assert ids(owner.get("search", words="a.*b")) == ids(owner.get("search", words="(x")) == [3]
    assert ids(owner.get("search", words="卡丢")) == [5]
    assert "Type some words" in owner.refused("search", words=' "" ')
    assert "500 characters" in owner.refused("search", words="x" * 501)
    assert "either" in owner.refused("search")


def test_fields_and_context_are_searched_and_shown(site):
    columns = {"text": TEXTS, "amount": range(1000, 1090), "city": ["Oslo", "Köln", ""] * 30}
    owner = site(columns, inputs=["text", "amount"], context=["CITY"]).owner
    [card] = owner.get("search", words="koln 1004")["items"]
    assert card["fields"] == [["text", TEXTS[4]], ["amount", "1004"]]
    assert card["context"] == [["city", "Köln"]]
    assert ids(owner.get("search", words='"4 1004"')) == []


def test_pictures_are_found_by_their_names_and_by_their_looks(tmp_path):
    (tmp_path / "photos").mkdir()
    for number in range(8):
        stripes = np.tile(np.array([0, 0, 200 + number, 200 + number], "uint8"), (16, 4))
        name = ("upright", "flat")[number % 2]
        Image.fromarray(stripes.T if number % 2 else stripes).save(tmp_path / f"photos/{name}-{number}.png")
    owner = Site(tmp_path / "photos", CLASSES, model="cnn").owner
    first, *others = owner.get("search", words="FLAT")["items"]
    like = owner.get("search", like=first["id"], key=first["key"])["items"]
    assert len(others) == 3
    assert {card["id"] for card in like[:3]} == {card["id"] for card in others}


def test_results_come_in_pages_with_each_input_once(site):
    opened = site({"text": TEXTS + TEXTS})
    owner = opened.owner
    first = owner.get("search", words="card")
    second = owner.get("search", words="card", offset=24)
    assert (first["more"], second["more"]) == (True, False)
    assert [id % 90 for id in ids(first) + ids(second)] == list(range(0, 90, 3))

    owner.answer(93, "card")
    [card] = owner.get("search", words='card "number 3"')["items"][:1]
    assert (card["id"], card["status"], card["label"]) == ("93", "labelled", "card")
    assert not {3, 93} & set(ids(owner.get("search", words="card", open=1)))


@pytest.mark.parametrize("most_rows", [1000, 10], ids=["thread", "process"])
def test_like_items_come_first(most_rows, site, monkeypatch):
    monkeypatch.setattr(likeness, "_MOST_ROWS_IN_A_THREAD", most_rows)
    monkeypatch.setattr(likeness, "_PATIENCE", 120)
    opened = site({"text": [*TEXTS, TEXTS[2]]})
    found = ids(opened.owner.get("search", **opened.like(2)))
    assert {id % 3 for id in found} == {2} and len(found) == 24
    assert not {2, 90} & set(found)


def test_others_go_on_while_the_pool_is_embedded_and_it_is_embedded_once(site, monkeypatch):
    calls = []
    may_finish = threading.Event()
    embed = likeness._vectors

    def slowly(learner):
        calls.append(may_finish.wait(60))
        return embed(learner)

    monkeypatch.setattr(likeness, "_vectors", slowly)
    monkeypatch.setattr(likeness, "_PATIENCE", 0)
    opened = site()
    assert "Try again" in opened.owner.get("search", **opened.like(0))["note"]
    assert "Try again" in opened.owner.offer(0)["note"]
    opened.visitor("a").answer_next("card")
    may_finish.set()
    monkeypatch.setattr(likeness, "_PATIENCE", 60)
    assert len(opened.owner.get("search", **opened.like(0))["items"]) == 24
    assert len(opened.owner.get("search", **opened.like(1))["items"]) == 24
    assert calls == [True]


def test_an_annotator_sees_that_an_item_is_taken_but_not_how_it_was_labelled(site):
    opened = site()
    a, b = opened.visitor("a"), opened.visitor("b")
    held = a.get("state")["item"]
    words = f'"{held["fields"][0][1]}"'
    assert b.get("search", words=words)["items"][0]["status"] == "held"
    assert a.get("search", words=words)["items"][0]["status"] == "open"
    a.answer(held["id"], "card")
    card = b.get("search", words=words)["items"][0]
    assert (card["status"], card["label"], card["votes"], card["own"]) == ("labelled", None, [], False)
    assert b.offer(held["id"])["label"] is None
    assert a.offer(held["id"])["label"] == opened.owner.offer(held["id"])["label"] == "card"


def test_a_label_from_search_keeps_within_the_budget(site):
    opened = site(budget=4)
    owner = opened.owner
    free = opened.unasked()
    item = opened.visitor("a").get("state")["item"]
    assert "room for 3 more" in owner.get("search", words="card")["note"]
    for id in free[:3]:
        owner.answer(id, "card")
    assert "no room" in owner.get("search", words="card")["note"]
    assert "no room" in owner.refused("answer", opened.named(free[3], label="card"))
    owner.answer(free[0], "money", correcting=True)
    opened.visitor("a").answer(item["id"], "card")
    assert opened.store.spent() == 4


def test_a_screenful_is_stored_once_as_bulk_and_undone_together(site):
    opened = site()
    a = opened.visitor("a")
    item = a.get("state")["item"]
    anchor = next(id for id in opened.unasked() if id % 3 == 2)
    a.answer(anchor, "parcel")
    offer = a.offer(anchor)
    assert offer["label"] == "parcel" and [id % 3 for id in ids(offer)] == [2] * 12
    assert {card["status"] for card in offer["items"]} == {"open"}

    answers = [opened.named(id, label="parcel") for id in ids(offer)]
    answers[0]["label"] = "no such class"
    reply = a.post("bulk", {"answers": answers})
    assert [refusal["id"] for refusal in reply["refused"]] == [answers[0]["id"]]
    assert a.post("bulk", {"answers": answers, "again": True}) == reply
    assert [vote.source for vote in opened.store.annotations()] == ["person"] + ["bulk"] * 11
    assert a.get("state")["item"] == item
    assert len(opened.session.desk.outstanding()) == 1

    assert opened.visitor("b").post("bulk/undo", {"saved": reply["saved"]})["undone"] == 0
    a.answer(answers[1]["id"], "card", correcting=True)
    undone = a.post("bulk/undo", {"saved": reply["saved"]})
    assert undone["undone"] == 10 and undone["refused"][0]["id"] == answers[1]["id"]
    assert opened.store.labels() == {anchor: "parcel", int(answers[1]["id"]): "card"}


def test_a_screenful_that_cannot_be_written_leaves_nothing(site, monkeypatch):
    opened = site()
    answers = [opened.named(id, label="card") for id in ids(opened.owner.offer(0))]
    opened.store.execute(
        "CREATE TEMP TRIGGER full BEFORE INSERT ON annotations WHEN (SELECT count(*) FROM annotations) = 5 "
        "BEGIN SELECT RAISE(ABORT, 'full'); END"
    )
    opened.owner.refused("bulk", {"answers": answers}, status=503)
    assert opened.store.labels() == {}


def test_two_screenfuls_share_no_item_and_keep_within_the_budget(site):
    opened = site(budget=20)
    a, b = opened.visitor("a"), opened.visitor("b")
    first = ids(a.offer(0))
    second = b.offer(0)
    assert len(first) == 12 and len(ids(second)) == 8 and not set(first) & set(ids(second))
    assert "budget" in second["note"]
    held = next(id for id in first if id in opened.unasked())
    assert "Someone else" in b.refused("answer", opened.named(held, label="card"), status=409)
    a.post("bulk", {"answers": []})
    assert ids(b.offer(0)) == first


def test_rows_that_measure_the_model_stay_out_of_bulk(site):
    opened = site(holdout=0.5)
    owner = opened.owner
    is_reserved = reserved(opened.session.dataset.inputs.digests, 0.5, 0)
    asked = opened.store.asked().values()
    offered = ids(owner.offer(next(item.id for item in asked if not item.holdout)))
    assert len(offered) == 12 and not is_reserved[offered].any()

    held_out = next(item.id for item in asked if item.holdout)
    offer = owner.offer(held_out)
    assert (offer["items"], offer["label"]) == ([], None) and "flatter" in offer["note"]
    assert "flatter" in owner.get("search", **opened.like(held_out))["note"]
    assert owner.post("bulk", {"answers": [opened.named(held_out, label="card")]})["saved"] == []


def test_an_unlabelled_anchor_proposes_the_models_suggestion(site):
    opened = site(task="multilabel")
    for _ in range(4):
        opened.owner.answer_next(["card", "money"])
    item = opened.owner.get("state")["item"]
    offer = opened.owner.offer(item["id"])
    assert offer["label"] == item["suggestion"] == ["card", "money"]
    opened.owner.post("bulk", {"answers": [opened.named(ids(offer)[0], label=[])]})
    assert opened.store.labels()[ids(offer)[0]] == []
