"""A program that copies an unseeded template resumes its directory, but not with other weights."""

import copy

import pytest
import torch
from torch import nn

import alloop
from alloop.models.neural import draws
from tests.support import BRIEF, net, outcome, small_loop


@pytest.fixture(autouse=True)
def own_random_state():
    with torch.random.fork_rng():
        yield


def start_program(number):
    """As in a new process, to which torch gives 64 random bits."""
    torch.manual_seed(2**50 + number)


def copies(template):
    return lambda: copy.deepcopy(template)


def doubled():
    template = net()
    template[0].weight.data *= 2
    return template


def nudged():
    template = net()
    template[0].weight.data[-1, -1] += 1e-4
    return template


def second():
    net()
    return net()


def test_a_run_resumes_with_the_template_of_a_new_start(data, tmp_path):
    start_program(0)
    first = small_loop(data, model=copies(net()), budget=6, directory=tmp_path).run()
    start_program(1)
    history = small_loop(data, model=copies(net()), budget=10, directory=tmp_path).run()
    assert history.labels.tolist() == [6, 10] and history.train_seconds[0] == first.train_seconds[0]

    for other in (doubled, nudged, second):
        start_program(2)
        with pytest.raises(alloop.MismatchError, match=r"initial_weights was '#\w+' and is now '#"):
            small_loop(data, model=copies(other()), directory=tmp_path)


def test_a_study_resumes_with_the_template_of_a_new_start(data, tmp_path):
    options = {"initial": 6, "budget": 10, "query_size": 4, "training": BRIEF, "directory": tmp_path}
    for seeds in (1, 2):
        start_program(seeds)
        result = alloop.compare(data, copies(net()), ["random"], seeds=seeds, **options)
    assert result.curves.seed.tolist() == [0, 0, 1, 1]


def test_saved_weights_are_the_same_in_the_start_that_drew_them_and_in_the_next(data, tmp_path):
    start_program(0)
    template = net()
    first = small_loop(data, model=copies(template), budget=6, directory=tmp_path).run()
    start_program(1)
    assert outcome(small_loop(data, model=copies(template), budget=6, directory=tmp_path).run()) == outcome(
        first
    )


def test_another_chosen_seed_is_another_model(data, tmp_path):
    torch.manual_seed(0)
    small_loop(data, model=copies(net()), budget=6, directory=tmp_path)
    torch.manual_seed(1)
    with pytest.raises(alloop.MismatchError, match="initial_weights"):
        small_loop(data, model=copies(net()), directory=tmp_path)


def layers():
    return nn.Sequential(
        nn.Embedding(30, 7),
        nn.Conv2d(1, 4, 3),
        nn.BatchNorm2d(4),
        nn.LSTM(4, 3),
        nn.Linear(1024, 2),
        nn.Linear(8, 1),
    )


def test_usual_layers_are_found_at_the_same_places_under_any_seed():
    found = []
    for number in range(3):
        start_program(number)
        found.append({name: str(draw) for name, draw in draws.find(layers().state_dict()).items()})
    assert found[0] == found[1] == found[2]
    assert list(found[0]) == [name for name, _ in layers().named_parameters() if not name.startswith("2.")]
