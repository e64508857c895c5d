"""The columns that alloop adds to a table are no inputs."""

import pandas as pd
import pytest

from alloop import AlloopWarning, Data
from alloop.data.core import dataset_of

FRAME = pd.DataFrame({"width": [1.0, 2.0, 3.0, 4.0], "height": [4.0, 1.0, 2.0, 2.0]})
LABELS = ["a", "b", "a", "b"]


def digests(frame):
    return dataset_of(Data(frame, LABELS)).inputs.digests.tolist()


def test_every_result_column_is_left_out():
    written = FRAME.assign(alloop_source="label", alloop_key=list("wxyz"), alloop_votes=2, alloop_flags="odd")
    with pytest.warns(AlloopWarning, match="Left alloop's own result columns out"):
        assert digests(written) == digests(FRAME)


def test_a_column_that_the_first_release_learnt_from_stays_with_a_warning():
    with pytest.warns(AlloopWarning, match="The inputs include 'alloop_score'"):
        assert digests(FRAME.rename(columns={"height": "alloop_score"})) == digests(FRAME)
