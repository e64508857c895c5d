"""What every task must do. The rest of alloop relies on nothing else."""

import json
import math
import pickle

import numpy as np
import pytest
import torch

import alloop
from alloop.errors import DataError, ModelError, SettingsError
from alloop.tasks.base import ClassTask, Trait
from alloop.tasks.dense import DenseTask
from alloop.tasks.registry import TASKS, make_task, stored_task, task_kind
from tests.tasks.samples import DENSE_SAMPLES
from tests.tasks.samples import SAMPLES as ROW_SAMPLES

SAMPLES = ROW_SAMPLES | DENSE_SAMPLES
COUNT = 40
TOLERANCE = 0.1  # for tasks whose faults need one


@pytest.fixture(params=dict.fromkeys([*TASKS, *SAMPLES]))
def sample(request):
    if request.param not in SAMPLES:
        pytest.fail(f"Add a sample of the task {request.param!r} to tests/tasks/samples.py.")
    return SAMPLES[request.param]


@pytest.fixture
def task(sample):
    return sample.task()


@pytest.fixture
def labels(sample):
    return sample.labelled(COUNT)[1]


@pytest.fixture
def targets(task, labels):
    return task.encode(labels)


@pytest.fixture
def right_outputs(sample, task, targets):
    """Found by descending the task's own loss, so that loss and prediction must agree."""
    outputs = sample.blank_outputs(task, sample.labelled(COUNT)[0]).requires_grad_()
    optimizer = torch.optim.SGD([outputs], sample.step)
    for _ in range(100):
        optimizer.zero_grad()
        task.losses(outputs, targets).sum().backward()
        optimizer.step()
    return outputs.detach()


@pytest.fixture
def wrong_outputs(right_outputs):
    """Each input gets what was right for the one before."""
    return right_outputs.roll(1, 0)


def through_json(value):
    return json.loads(json.dumps(value, allow_nan=False))


def test_every_sample_is_of_a_registered_task():
    assert {sample.name for sample in SAMPLES.values()} <= set(TASKS)


def test_a_task_is_rebuilt_from_its_description_and_classes(sample, task):
    assert task.name == sample.name
    assert task.classes == sample.classes
    assert stored_task(through_json(task.describe()), through_json(task.classes)) == task


def test_a_task_can_be_sent_to_a_worker(task, labels, targets):
    copy = pickle.loads(pickle.dumps(task))
    assert copy == task
    assert hash(copy) == hash(task)
    assert torch.equal(copy.encode(labels), targets)


def test_a_checked_label_is_json_and_checks_to_itself(task, labels):
    for label in labels:
        checked = task.check(label)
        assert checked is not None
        assert checked == label
        assert repr(task.check(through_json(checked))) == repr(checked)


def test_bad_labels_are_refused(sample, task):
    assert sample.bad_labels
    for label in sample.bad_labels:
        with pytest.raises(DataError):
            task.check(label)
        with pytest.raises(DataError):
            task.encode([label])


def test_data_refuses_bad_labels(sample):
    inputs, labels = sample.labelled(COUNT)
    options = {"classes": sample.names, "task": sample.name}
    for label in sample.bad_labels:
        with pytest.raises(DataError):
            alloop.Data(inputs, [*labels[1:], label], **options)
        with pytest.raises(DataError):
            alloop.Data(inputs, known={0: labels[0], 1: label}, **options)


def test_labels_survive_encoding(task, labels, targets):
    assert len(targets) == COUNT
    assert through_json(task.decode(targets)) == labels


def test_no_labels_encode_to_no_targets(task, targets):
    empty = task.encode([])
    assert (len(empty), empty.ndim) == (0, targets.ndim)
    if Trait.DENSE not in task.traits:  # else the other axes are as long as the largest label
        assert empty.shape[1:] == targets.shape[1:]
    assert empty.dtype == targets.dtype
    assert task.decode(empty) == []


def test_labels_make_an_array_with_an_entry_each(task, labels):
    for some in (labels, [labels[0]] * 3):  # lists of classes of one length must not become a second axis
        array = task.as_array(some)
        assert array.shape == ((len(some), task.width) if task.output_names else (len(some),))
        assert array.tolist() == some


def test_labels_survive_a_file_cell(task, labels):
    for label in labels:
        cell = task.format_cell(label)
        assert cell.strip()  # a blank cell is an unanswered one
        assert task.parse_cell(cell) == label


def test_labels_survive_their_columns(task, labels):
    for label in labels:
        values = task.split_label(label)
        assert len(values) == len(task.columns("label")) == len(task.split_label(None))
        cells = [str(value) if task.output_names else task.format_cell(value) for value in values]
        assert task.parse_cell(task.join_cells(cells)) == label
    assert task.join_cells([""] * len(cells)) == ""


def test_a_column_of_cells_is_enough_to_parse_it(task, labels):
    cells = [task.format_cell(label) for label in labels]
    reader = task_kind(task.name).from_cells(cells, None)
    assert set(reader.classes) == set(task.classes)
    assert [task.check(reader.parse_cell(cell)) for cell in cells] == labels


def test_a_cell_of_nonsense_is_refused(task):
    with pytest.raises(DataError):
        task.parse_cell("neither a class nor a number")


def test_classes_map_to_ids_and_back(task, labels):
    ids = {name: 100 + position for position, name in enumerate(task.classes)}
    names = {id: name for name, id in ids.items()}
    for label in labels:
        stored = through_json(task.map_classes(label, ids.__getitem__))
        assert not any(json.dumps(name) in json.dumps(stored) for name in task.classes)
        assert task.map_classes(stored, names.__getitem__) == label


def test_counts_agree_with_the_classes_in_each_label(task, labels, targets):
    named = [task.classes_in(label) for label in labels]
    assert task.counts(targets) == [sum(name in names for names in named) for name in task.classes]
    assert {name for names in named for name in names} == set(task.classes)


def test_a_mistake_is_another_label_or_is_refused(task, labels):
    try:
        mistakes = [task.mistake(label, np.random.default_rng(row)) for row, label in enumerate(labels)]
    except SettingsError:
        assert Trait.CLASSES not in task.traits
        return
    for row, (label, mistake) in enumerate(zip(labels, mistakes, strict=True)):
        assert task.check(mistake) == mistake
        assert mistake != label or (Trait.SPANS in task.traits and not label)  # no place for one is known
        assert task.mistake(label, np.random.default_rng(row)) == mistake


def test_outputs_of_the_right_width_are_read_and_others_refused(task, right_outputs):
    assert torch.equal(task.read(right_outputs), right_outputs)
    with pytest.raises(ModelError):
        task.read(torch.zeros(COUNT, task.width + 2))


def test_each_input_has_its_own_loss(task, targets, right_outputs, wrong_outputs):
    right = task.losses(right_outputs, targets)
    wrong = task.losses(wrong_outputs, targets)
    assert right.shape == (COUNT,)
    assert right.sum() < wrong.sum() / 10
    torch.testing.assert_close(task.losses(wrong_outputs[3:5], targets[3:5]), wrong[3:5])


def scaled(sample, task, outputs, factor):
    blank = sample.blank_outputs(task, sample.labelled(COUNT)[0])
    return torch.where(blank == 0, factor * outputs, outputs)


def test_extreme_outputs_keep_the_loss_and_its_gradient_finite(sample, task, targets, wrong_outputs):
    outputs = scaled(sample, task, wrong_outputs, 1e4).requires_grad_()
    loss = task.losses(outputs, targets).sum()
    loss.backward()
    assert loss.isfinite()
    assert outputs.grad.isfinite().all()


def test_the_least_loss_predicts_the_targets(task, targets, right_outputs):
    torch.testing.assert_close(task.predict(right_outputs), targets)


def test_faults_are_the_inputs_with_another_label(task, labels, targets, right_outputs, wrong_outputs):
    assert not task.faults(task.predict(right_outputs), targets, TOLERANCE).any()
    faults = task.faults(task.predict(wrong_outputs), targets, TOLERANCE)
    assert faults.dtype == torch.bool
    assert faults.tolist() == [labels[row] != labels[row - 1] for row in range(COUNT)]


def test_faults_and_only_they_have_confusions(task, targets, right_outputs, wrong_outputs):
    outputs = torch.cat([right_outputs[:10], wrong_outputs[10:]])
    predictions = task.predict(outputs)
    confusions = task.confusions(predictions, targets, TOLERANCE)
    assert [bool(found) for found in confusions] == task.faults(predictions, targets, TOLERANCE).tolist()
    assert all(len(set(found)) == len(found) for found in confusions)
    doubts = task.doubts(predictions, outputs)
    assert len(doubts) == COUNT
    titles = {*doubts, *(confusion for found in confusions for confusion in found)}
    assert all(type(word) is str for title in titles for word in title)
    for label, found, doubt in zip(task.decode(predictions), confusions, doubts, strict=True):
        assert all(task.caption(label, title).strip() for title in [(), doubt, *found])


def test_metrics_have_their_declared_names_and_sign(task, targets, right_outputs, wrong_outputs):
    right = task.metrics(right_outputs, targets)
    wrong = task.metrics(wrong_outputs, targets)
    assert tuple(right) == task.metric_names
    assert all(type(value) is float for value in wrong.values())
    assert task.sign in (1, -1)
    assert task.sign * right[task.metric] > task.sign * wrong[task.metric]
    assert wrong["loss"] == pytest.approx(float(task.losses(wrong_outputs, targets).mean()))
    assert task.metric_title
    if task.metric_is_share:
        assert 0 <= wrong[task.metric] <= 1
        assert 0 <= right[task.metric] <= 1


def test_a_single_input_has_finite_metrics(task, targets, right_outputs, wrong_outputs):
    for row in range(12):
        for outputs in (right_outputs, wrong_outputs):
            one = (outputs[row : row + 1], targets[row : row + 1])
            assert all(map(math.isfinite, [*task.metrics(*one).values(), *task.estimate(*one).values()]))


def test_an_estimate_lies_within_its_interval(task, targets, wrong_outputs):
    estimate = task.estimate(wrong_outputs, targets)
    value = estimate[task.metric]
    assert value == pytest.approx(task.metrics(wrong_outputs, targets)[task.metric])
    assert estimate.get(f"{task.metric}_low", value) <= value <= estimate.get(f"{task.metric}_high", value)


def test_the_average_of_equal_models_predicts_as_each(task, targets, right_outputs):
    averaged = task.read(task.average(torch.stack([right_outputs] * 3, 1)))
    torch.testing.assert_close(task.losses(averaged, targets), task.losses(right_outputs, targets))


def test_confidences_are_probabilities_or_absent(sample, task, right_outputs):
    sure = task.confidences(right_outputs)
    unsure = task.confidences(scaled(sample, task, right_outputs, 0.1))
    assert len(sure) == COUNT
    if sure != [None] * COUNT:
        assert all(0 < low < high <= 1 for low, high in zip(unsure, sure, strict=True))


def test_groups_are_whole_numbers(task, targets):
    groups = task.groups(targets)
    assert groups.shape == (COUNT,)
    assert groups.dtype == torch.long
    assert groups.min() >= 0


def test_traits_tell_the_truth(task, labels, targets, right_outputs):
    has_classes = Trait.CLASSES in task.traits
    assert has_classes == isinstance(task, ClassTask) == bool(task.classes)
    assert len(task.traits - {Trait.CLASSES, Trait.DENSE}) <= 1
    assert (Trait.DENSE in task.traits) == isinstance(task, DenseTask) == bool(task.input_kind)
    if Trait.ONE_CLASS in task.traits:
        assert has_classes
        assert targets.tolist() == [task.classes.index(label) for label in labels]
    if Trait.CLASS_SET in task.traits:
        assert has_classes
        assert targets.tolist() == [[name in label for name in task.classes] for label in labels]
    if Trait.NUMBERS in task.traits:
        assert torch.equal(task.predict(right_outputs).flatten(), right_outputs.flatten())


def test_the_options_of_each_choice_add_up_to_one(task, targets, right_outputs):
    if Trait.CLASSES not in task.traits:
        pytest.skip("only tasks with classes have choices")
    choices = task.choices(right_outputs)
    assert choices.ndim == 3
    assert choices.exp().sum(-1).numpy() == pytest.approx(1)
    assert task.pool_choices(torch.full(choices.shape[:2], 0.25), right_outputs).tolist() == [0.25] * COUNT
    if Trait.DENSE not in task.traits:
        assert task.log_probs(right_outputs).shape == (COUNT, len(task.classes))

    samples = torch.stack([right_outputs, -right_outputs], 1)
    assert torch.equal(task.choices(samples)[:, 0], choices)


# The rest of alloop, with nothing but the task to go by


def test_a_simulated_run_learns_and_its_model_reloads(sample, task, tmp_path):
    loop = alloop.Loop(sample.data(), initial=4, query_size=76, budget=80, directory=tmp_path)
    history = loop.run()
    assert set(task.metric_names) <= set(history)
    first, last = history[task.metric]
    assert task.sign * last > task.sign * first

    inputs, labels = sample.labelled(60, seed=1)
    predictions = alloop.load_model(tmp_path).predict(inputs)["prediction"].tolist()
    faults = task.faults(task.encode(predictions), task.encode(labels), tolerance=1)
    assert faults.float().mean() < 0.5


def test_answers_are_asked_for_stored_and_corrected(sample, task, labels, tmp_path):
    def open_loop():
        data = alloop.Data(sample.labelled(COUNT)[0], classes=sample.names, task=sample.name)
        return alloop.Loop(data, initial=30, query_size=4, training=sample.brief, directory=tmp_path)

    loop = open_loop()
    answers = {item.id: labels[item.id] for item in loop.ask()}
    first = next(iter(answers))
    for label in sample.bad_labels:
        if label is not None:  # which skips an item
            with pytest.raises(DataError):
                loop.tell({first: label})
    loop.tell(answers)
    answers[first] = next(label for label in labels if label != labels[first])
    loop.tell({first: answers[first]})

    reopened = open_loop()
    stored = reopened.labels()
    assert dict(zip(stored["id"], map(task.check, stored["label"]), strict=True)) == answers
    asked = {item.id for item in reopened.ask()}
    assert len(asked - set(answers)) == 4


def test_strategies_are_compared_by_the_tasks_metric(sample, task, tmp_path):
    sizes = {"initial": 8, "query_size": 8, "budget": 16, "seeds": 2}
    result = alloop.compare(
        sample.data(), strategies=["random", "auto"], training=sample.brief, directory=tmp_path, **sizes
    )
    means = result.curves.groupby("strategy")[task.metric].mean()
    summary = result.summary.set_index("strategy")
    # Every text of the sample costs the same, so its curves by cost are those by labels.
    assert summary[f"mean_{task.metric}"].to_dict() == pytest.approx(means.to_dict())
    assert summary.index[0] == (task.sign * means).idxmax()


def test_a_number_too_large_to_train_on_is_named():
    with pytest.raises(DataError, match="1e\\+39 is too large"):
        make_task("regression", []).encode([1.0, -1e39])
