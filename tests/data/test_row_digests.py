"""A run knows its rows by their digests, so every process must arrive at the same ones."""

import os
import subprocess
import sys

PROGRAM = """
from types import SimpleNamespace
from alloop.data.feeding.rows import Rows

words = {"card", "fee", "cash", "rate", "pin"}
held = [words, words - {"pin"}, [frozenset(words), 1], {frozenset(words), ("a", "b")}, SimpleNamespace(tags=words)]
print(*Rows([{"held": value} for value in held], None).digests)
"""


def digests(hash_seed):
    environment = os.environ | {"PYTHONHASHSEED": hash_seed}
    return subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment, text=True).split()


def test_a_row_with_a_set_has_one_digest_whatever_the_hash_seed():
    first = digests("1")
    assert len(set(first)) == 5
    assert digests("2") == first
