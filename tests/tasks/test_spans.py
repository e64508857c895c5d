"""Spans: their offsets, their F1 against seqeval, the tagger's arithmetic, and runs."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from seqeval import metrics as seqeval
from seqeval.scheme import IOB2

import alloop
from alloop.errors import DataError, SettingsError
from alloop.loop import classes
from alloop.loop.loop import run_of
from alloop.models.preprocess import encoded
from alloop.models.tagging import crf
from alloop.models.tagging.pieces import Pieces
from alloop.models.tagging.vectors import pretrained
from alloop.readers import conll
from alloop.strategies.words import cover_words
from alloop.tasks.registry import make_task
from alloop.tasks.spans import tags, tokens
from tests.models.tiny_encoder import save_piece_encoder
from tests.tasks.samples import span
from tests.trips import CITIES, trips

TASK = make_task("spans", ["a", "b"])
TAGS = ["O", "B-a", "I-a", "B-b", "I-b"]
FAMILY = "👨‍👩‍👧"


def pieces_of(text):
    return [text[start:end] for start, end in tokens.piece_offsets(text)]


def outputs_for(texts, logits):
    pieces = Pieces.of(texts)
    return TASK.outputs_of(pieces.padded(torch.from_numpy(pieces.all_offsets)), pieces.padded(logits))


def quoted(text, spans):
    return [(text[found["start"] : found["end"]], found["label"]) for found in spans]


@pytest.mark.parametrize(
    ("text", "pieces", "count"),
    [
        ("at 7am, O'Hare", ["at", "7", "am", ",", "O", "'", "Hare"], 3),
        (f"{FAMILY}Zu\u0308rich 👍🏽🇫🇷", [FAMILY, "Zu\u0308rich", "👍🏽", "🇫🇷"], 2),
        ("去北京 by bus", ["去", "北", "京", "by", "bus"], 5),
        ("नई दिल्ली\u00a0जाओ", ["नई", "दिल्ली", "जाओ"], 3),
        (" \r\n", [], 0),
    ],
)
def test_no_piece_parts_a_letter_from_its_marks_and_tokens_are_words(text, pieces, count):
    assert pieces_of(text) == pieces
    assert TASK.cost(text) == count


@given(st.text(st.characters(max_codepoint=127)))
def test_the_quick_way_for_ascii_cuts_as_the_general_one(text):
    assert pieces_of(text) == pieces_of(text + " é")[:-1]
    assert TASK.cost(text) == TASK.cost(text + " é") - 1


@pytest.mark.parametrize("seed", range(5))
def test_f1_precision_and_recall_are_those_of_seqeval(seed):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(1, 12, 60)
    words = [["word"] * length for length in lengths]
    texts = list(map(" ".join, words))
    sequences = []
    for _ in range(2):
        drawn = rng.choice(TAGS, lengths.sum(), p=[0.4, 0.15, 0.15, 0.15, 0.15])
        sequences.append([list(part) for part in np.split(drawn, lengths.cumsum()[:-1])])
    truth, noise = sequences
    predicted = [other if rng.random() < 0.5 else own for own, other in zip(truth, noise, strict=True)]
    # A span that begins with I is valid to seqeval and to a CoNLL file, but no model of ours gives one.
    spans = [conll.spans_of(*pair) for pair in zip(words, predicted, strict=True)]
    valid = Pieces.of(texts).tags(TASK.encode(spans))
    outputs = outputs_for(texts, 9 * torch.eye(5)[valid])
    found = TASK.metrics(
        outputs, TASK.encode(conll.spans_of(*pair) for pair in zip(words, truth, strict=True))
    )
    assert 0.3 < found["span_f1"] == pytest.approx(seqeval.f1_score(truth, predicted))
    assert found["span_precision"] == pytest.approx(seqeval.precision_score(truth, predicted))
    assert found["span_recall"] == pytest.approx(seqeval.recall_score(truth, predicted))
    strict = [[TAGS[tag] for tag in part] for part in valid.split(lengths.tolist())]
    assert seqeval.f1_score(strict, strict, mode="strict", scheme=IOB2) == 1


def test_a_span_that_cuts_a_word_is_never_counted_as_found():
    outputs = outputs_for(["Paris"], 9 * torch.eye(5)[[1]])
    assert TASK.metrics(outputs, TASK.encode([[span(0, 5, "a")]]))["span_f1"] == 1
    assert TASK.metrics(outputs, TASK.encode([[span(0, 4, "a")]]))["span_f1"] == 0


def is_valid(path):
    return all(
        not TAGS[now].startswith("I") or TAGS[before][2:] == TAGS[now][2:]
        for before, now in itertools.pairwise(path)
    )


def test_decoding_finds_the_best_of_all_valid_paths():
    log_probs = torch.randn(30, 4, 5, generator=torch.Generator().manual_seed(0)).numpy()
    paths = [path for path in itertools.product(range(5), repeat=4) if is_valid((0, *path))]
    best = [max(paths, key=lambda path: row[range(4), path].sum()) for row in log_probs]
    assert tags.best_tags(log_probs).tolist() == list(map(list, best))


def test_the_fields_marginals_loss_and_gradient_are_those_of_listing_every_path():
    generator = torch.Generator().manual_seed(0)
    scores = torch.randn(8, 5, generator=generator, dtype=torch.float64).requires_grad_()
    moves = torch.randn(5, 5, generator=generator, dtype=torch.float64).requires_grad_()
    right = torch.tensor([1, 2, 0, 3, 0, 3, 4, 1])
    expected = torch.zeros(8, 5, dtype=torch.float64)
    loss = 0
    for start, end in [(0, 3), (3, 4), (4, 8)]:
        paths = torch.tensor(
            [path for path in itertools.product(range(5), repeat=end - start) if is_valid(path)]
        )
        totals = scores[torch.arange(start, end), paths].sum(1) + moves[paths[:, :-1], paths[:, 1:]].sum(1)
        loss += -totals.log_softmax(0)[(paths == right[start:end]).all(1)].sum()
        expected[start:end] = torch.einsum("p,pwt->wt", totals.softmax(0), torch.eye(5).double()[paths])
    chains = crf.Chains(np.array([0, 1, 2, 0, 0, 1, 2, 3]))
    torch.testing.assert_close(chains.posterior(scores, moves).marginals, expected.detach())
    own = chains.loss(scores, moves, right)
    torch.testing.assert_close(own, loss)
    torch.testing.assert_close(
        torch.autograd.grad(own, [scores, moves]), torch.autograd.grad(loss, [scores, moves])
    )


def test_word_coverage_prefers_common_doubtful_words_short_texts_and_new_words():
    # Words: common, common too, rare, and sure.
    doubts = sparse.csr_array(
        [
            [0.9, 0, 0, 0],
            [0.9, 0, 0, 0],
            [0.9, 0, 0, 0],
            [0, 0.8, 0, 0],
            [0, 0.8, 0, 0],
            [0, 0, 1, 0],
            [0, 0, 0, 0.01],
        ]
    )
    picks, gains = cover_words(doubts, np.array([4.0, 2, 2, 2, 2, 2, 1]), 4)
    assert picks == [1, 3, 5, 2]
    assert gains == pytest.approx([0.9 * 2.7 / 2, 0.8 * 1.6 / 2, 0.5, 0.9 * 2.7 * 0.28 / 2])


# Data


def test_the_task_is_seen_from_the_labels_in_any_usual_form():
    texts = ["to Oslo", "hello", "to Lima"]
    for forms in (
        [[span(3, 7, "city")], [], [span(3, 7, "city")]],
        [[(3, 7, "city")], (), [[3, 7, "city"]]],
        [
            [{"start_offset": 3, "end_offset": 7, "entity": "city"}],
            [],
            np.array([span(3.0, np.int64(7), "city")]),
        ],
    ):
        data = alloop.Data(texts, forms)
        assert repr(data).startswith("Data(3 inputs, spans, 1 class")
        assert data._dataset.task.check(data._dataset.hidden[2]) == [span(3, 7, "city")]


@pytest.mark.parametrize(
    ("label", "message"),
    [
        ([span(2, 7)], "Row 1 of y: .* ends after its text of 6 characters"),
        ([span(0, 4), span(3, 6)], "overlap"),
        ([span(2, 6) | {"text": "Lima"}], "quotes 'Lima', but the text has 'Oslo' there"),
    ],
)
def test_a_span_that_does_not_fit_its_text_is_named(label, message):
    with pytest.raises(DataError, match=message):
        alloop.Data(["hello", "😀 Oslo"], [[], label], task="spans")


def test_offsets_in_utf16_are_mended_where_the_span_quotes_its_words():
    data = alloop.Data(["😀😀 Oslo"], [[span(5, 9) | {"text": "Oslo"}]])
    assert data._dataset.task.check(data._dataset.hidden[0]) == [span(3, 7)]


def test_ends_that_are_one_short_are_noticed():
    texts, labels = trips(30)
    short = [[found | {"end": found["end"] - 1} for found in label] for label in labels]
    with pytest.warns(alloop.AlloopWarning, match="of the spans begin or end within a word"):
        alloop.Data(texts, short)


def test_spans_need_texts_as_they_are():
    with pytest.raises(DataError, match="each row of the inputs must be one text"):
        alloop.Data(np.zeros((1, 3)), [[span(0, 1)]])
    with pytest.raises(SettingsError, match="could move"):
        alloop.Data(["ab"], [[span(0, 1)]], task="spans", transform=str.upper)


# Runs


def test_the_history_counts_tokens_and_predictions_have_right_offsets_in_any_text(tmp_path):
    texts, labels = trips(200)
    loop = alloop.Loop(
        alloop.Data(texts, labels, test=trips(50, 1)), initial=30, budget=70, directory=tmp_path
    )
    history = loop.run()
    asked = loop.labels()
    for row in history.itertuples():
        assert row.tokens == sum(len(texts[id].split()) for id in asked.id[asked["round"] <= row.round])
    assert history.span_f1.iloc[-1] > 0.9
    odd = f"{FAMILY} e\u0301e\u0301 \ud83d  fly to Zu\u0308rich on monday"
    long = "please fly to New York on friday . " * 300
    found = alloop.load_model(tmp_path).predict([odd, long, ""]).prediction
    assert quoted(odd, found[0])[-2:] == [("Zu\u0308rich", "city"), ("monday", "day")]
    assert quoted(long, found[1]) == [("New York", "city"), ("friday", "day")] * 300
    assert found[2] == []


@pytest.mark.usefixtures("own_cache")
def test_beyond_the_encoders_window_each_piece_gets_the_vector_of_its_own_tokens(tmp_path):
    state = encoded.fit_encoder(
        alloop.Data(["a"], classes=["x", "y"])._dataset.inputs, save_piece_encoder(tmp_path)
    )
    encoder = pretrained(state).eval()
    bert = encoder.backbone.model[0].auto_model
    bert.embeddings.position_embeddings.weight.data.zero_()
    bert.encoder.layer = (
        torch.nn.ModuleList()
    )  # so a token's vector tells which token it is, and nothing else
    words = ["ab", "😀", "cde\u0301", "7", FAMILY, "xyz"] * 40
    with torch.no_grad():
        alone = encoder(Pieces.of(words))
        together = encoder(Pieces.of(["", " ".join(words)]))
    assert len(alone.unique(dim=0)) == 5  # both emoji are unknown
    torch.testing.assert_close(together, alone)


@pytest.mark.usefixtures("own_cache")
@pytest.mark.parametrize("prefix", ["hf:", "finetune:"])
def test_a_run_with_an_encoder_finds_spans_at_the_end_of_a_long_text(prefix, tmp_path):
    model = save_piece_encoder(tmp_path / "encoder").replace("hf:", prefix)
    training = {"min_steps": 3, "epochs": 1} if prefix == "finetune:" else None
    texts, labels = trips(60)
    data = alloop.Data(["", *texts], [[], *labels])
    loop = alloop.Loop(data, model, initial=40, budget=61, training=training, directory=tmp_path / "run")
    loop.run()
    text = "hello there . " * 50 + "😀 fly to Oslo on monday"
    [found] = alloop.load_model(tmp_path / "run").predict([text]).prediction
    assert quoted(text, found) == [("Oslo", "city"), ("monday", "day")]


def test_a_resumed_run_equals_an_unbroken_one(tmp_path):
    data = alloop.Data(*trips(120), test=trips(30, 1))
    whole = alloop.Loop(data, initial=10, query_size=10, budget=30).run()
    alloop.Loop(data, initial=10, query_size=10, budget=20, directory=tmp_path).run()
    resumed = alloop.Loop(data, budget=30, directory=tmp_path).run()
    columns = ["ids", "tokens", "span_f1"]
    assert resumed[columns].equals(whole[columns])


def person(tmp_path, **settings):
    texts, labels = trips(80)
    data = alloop.Data(texts, classes=["city", "day"], task="spans")
    return alloop.Loop(data, directory=tmp_path, **settings), texts, labels


def test_an_answer_beyond_its_text_is_refused_and_the_held_out_figure_has_an_interval(tmp_path):
    loop, texts, labels = person(tmp_path, budget=60, holdout=0.3)
    item = loop.ask()[0]
    with pytest.raises(DataError, match="ends after its text"):
        loop.tell({item.id: [span(0, len(item.input) + 1, "city")]})
    with pytest.raises(DataError, match="ends after its text"):
        loop.run(lambda item: [span(0, 999, "city")])
    last = loop.run(lambda item: labels[item.id]).iloc[-1]
    assert 0 < last.span_f1_low < last.span_f1 <= last.span_f1_high
    assert last.tokens == sum(len(texts[id].split()) for id in loop.labels().id)


def test_changes_of_the_classes_reach_into_the_spans_and_can_be_undone(tmp_path):
    loop, _, labels = person(tmp_path, budget=20)
    loop.run(lambda item: labels[item.id])
    before = loop.labels().label.tolist()
    store = run_of(loop).store
    classes.rename(store, "city", "place")
    classes.remove(store, "day")
    expected = [
        [found | {"label": "place"} for found in label if found["label"] == "city"] for label in before
    ]
    assert loop.labels().label.tolist() == expected
    assert {found["label"] for found in loop.predict([f"fly to {CITIES[0]} on monday"]).prediction[0]} == {
        "place"
    }
    with pytest.raises(DataError, match="At least one class must remain"):
        classes.remove(store, "place")
    classes.undo(store)
    classes.undo(store)
    assert loop.labels().label.tolist() == before


def test_a_teams_votes_are_counted_and_each_costs_its_tokens(tmp_path):
    loop, texts, labels = person(tmp_path, initial=4, overlap=1.0, holdout=0)
    ids = [item.id for item in loop.ask(annotator="a")]
    loop.tell({id: [] for id in ids}, annotator="a")
    for name in "bc":
        loop.tell({id: labels[id] for id in ids}, annotator=name)
    assert dict(zip(loop.labels().id, loop.labels().label, strict=True)) == {id: labels[id] for id in ids}
    loop.predict(["hello"])
    assert loop.history().tokens.iloc[-1] == 3 * sum(len(texts[id].split()) for id in ids)


def test_what_needs_one_label_a_row_is_refused_by_name(tmp_path):
    data = alloop.Data(*trips(40), test=trips(10, 1))
    loop = alloop.Loop(data, budget=20, directory=tmp_path)
    loop.run()
    for call in (
        loop.finish,
        loop.suspects,
        loop.advice,
        lambda: alloop.label(loop),
        lambda: alloop.Loop(data, min_gain=0.01),
        lambda: alloop.study_prioritization(data),
        lambda: alloop.study_retraining(data),
        lambda: alloop.prioritize(alloop.load_model(tmp_path), ["hello"]),
        lambda: alloop.estimate_accuracy(alloop.load_model(tmp_path), data, budget=5),
    ):
        with pytest.raises(SettingsError, match="does not apply to spans"):
            call()
    with pytest.raises(SettingsError, match="model must be 'tagger' or 'hf:owner/name', or 'finetune"):
        alloop.Loop(data, "mlp")
    with pytest.raises(SettingsError, match=r"no dropout.*It can feed: 'auto'"):
        alloop.Loop(data, strategy="bald")
    with pytest.raises(SettingsError, match="'tagger' does not apply to classification"):
        alloop.Loop(alloop.Data(["a", "b"], ["x", "y"]), "tagger")


def test_own_metrics_get_lists_of_labels_and_own_strategies_each_piece():
    @alloop.acquisition
    def worst_word(signals):
        return 1 - signals.probs.amax(2).amin(1)

    def exact(truth, predicted):
        return np.mean([one == other for one, other in zip(truth, predicted, strict=True)])

    texts, labels = trips(30, 1)
    loop = alloop.Loop(
        alloop.Data(*trips(80), test=(texts, labels)),
        None,
        worst_word,
        initial=4,
        query_size=3,
        budget=7,
        metrics=[exact],
    )
    assert 0 < loop.run().exact.iloc[-1] == exact(labels, loop.predict(texts).prediction) < 1


def test_a_comparison_is_judged_by_tokens_and_reports_texts_too(tmp_path):
    texts, labels = trips(150)
    texts = [text + " please" * 40 * (row % 2) for row, text in enumerate(texts)]
    data = alloop.Data(texts, labels, test=trips(40, 1))
    result = alloop.compare(
        data, strategies=["random", "auto"], seeds=2, initial=5, query_size=10, budget=35, directory=tmp_path
    )
    summary = result.summary.set_index("strategy")
    runs = result.curves.groupby(["strategy", "seed"])
    assert summary.tokens.tolist() == [runs.tokens.max().min()] * 2
    assert summary.labels.tolist() == [35, 35]
    at_end = (
        runs.apply(lambda run: np.interp(summary.tokens.iloc[0], run.tokens, run.span_f1))
        .groupby("strategy")
        .mean()
    )
    assert summary.final_span_f1.to_dict() == pytest.approx(at_end.to_dict())
    assert summary.span_f1_at_labels.to_dict() == pytest.approx(
        runs.span_f1.last().groupby("strategy").mean().to_dict()
    )
    assert summary.tokens_saved["auto"] > 0
    assert " tokens to reach random's" in str(result)
    assert "tokens" in result.to_latex()
    assert result.plot().axes[0].get_xlabel() == "Tokens"
    assert "by texts labelled" in (tmp_path / "report.html").read_text()
    assert alloop.win_matrix([result]).table.shape == (2, 2)
