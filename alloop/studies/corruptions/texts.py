"""Text corruptions: what fingers, thesauri and phone keyboards do to words."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

KINDS = ("typo", "synonym", "autocorrect", "autocomplete")
_WORD = re.compile(r"[^\W\d_]{2,}")
_PREFIX_LENGTH = 3  # the letters typed before a word is completed
_MOST_REMEMBERED = 2**15  # lists of replacements
_KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_SYNONYMS = """
good fine decent, great superb excellent, bad poor awful, big large huge, small little tiny, fast quick rapid,
begin start commence, end finish conclude, buy purchase, get obtain receive, give provide, help assist aid,
need require, want wish desire, use employ, make create, show display, tell inform, see notice, think believe,
find locate, change alter modify, stop halt cease, send dispatch, money cash funds, fee charge, problem issue trouble,
wrong incorrect mistaken, right correct, movie film picture, story tale plot, actor performer, funny amusing comic,
boring dull tedious, love adore, hate detest loathe, like enjoy, very really extremely, often frequently,
maybe perhaps, happy glad, sad unhappy, easy simple, hard difficult, new fresh, old aged, try attempt, ask enquire,
wait linger, lost missing, check verify confirm, why wherefore, soon shortly, still yet, also too, but however
"""


class TextCorrupter:
    """Wrong corrections and completions are drawn from the words of the texts themselves."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._synonyms = {word: group.split() for group in _SYNONYMS.split(",") for word in group.split()}
        self._by_spelling: dict[str, list[str]] = defaultdict(list)
        self._by_prefix: dict[str, list[str]] = defaultdict(list)
        self._replacements = lru_cache(_MOST_REMEMBERED)(self._other_words)
        vocabulary = {word.lower() for text in texts for word in _WORD.findall(text)}
        for word in sorted(vocabulary):
            self._by_prefix[word[:_PREFIX_LENGTH]].append(word)
            for spelling in _near_spellings(word):
                self._by_spelling[spelling].append(word)

    def corrupt(self, text: str, share: float, kinds: Sequence[str], rng: np.random.Generator) -> str:
        """The text with about this share of its words changed."""

        def replace(match: re.Match[str]) -> str:
            if rng.random() >= share:
                return match[0]
            word = match[0].lower()
            untried = list(kinds)
            rng.shuffle(untried)
            for kind in untried:  # the first kind that has something for this word
                others = self._replacements(kind, word)
                if others:
                    return others[rng.integers(len(others))]
            return match[0]

        return _WORD.sub(replace, text)

    def _other_words(self, kind: str, word: str) -> list[str]:
        return [other for other in self._candidates(kind, word) if other != word]

    def _candidates(self, kind: str, word: str) -> list[str]:
        if kind == "typo":
            return _typos(word)
        if kind == "synonym":
            return self._synonyms.get(word, [])
        if kind == "autocomplete":
            return self._by_prefix.get(word[:_PREFIX_LENGTH], [])
        return [other for spelling in _near_spellings(word) for other in self._by_spelling.get(spelling, [])]


def _near_spellings(word: str) -> list[str]:
    """The word, whole and without each letter. Words that share one of these are easily mistaken."""
    shortened = [word[:position] + word[position + 1 :] for position in range(len(word))]
    return [word, *shortened]


def _typos(word: str) -> list[str]:
    """The word with a neighbouring key hit, or with two letters swapped."""
    typos = []
    for position, letter in enumerate(word):
        for key in _keys_around(letter):
            typos.append(word[:position] + key + word[position + 1 :])
    for position in range(len(word) - 1):
        typos.append(word[:position] + word[position + 1] + word[position] + word[position + 2 :])
    return typos


def _keys_around(letter: str) -> str:
    for row in _KEYBOARD:
        if letter in row:
            position = row.index(letter)
            return row[max(0, position - 1) : position + 2]
    return ""
