"""Made-up requests for trips, with their cities and days as spans."""

import numpy as np

CITIES = ["Oslo", "New York", "Zu\u0308rich", "Lima", "São Paulo", "Cape Town", "Rome", "Accra"]
DAYS = ["monday", "friday", "sunday", "tomorrow"]
_FORMS = [
    "fly to {city} on {day}",
    "please fly to {city} on {day} .",
    "😀 a train from {city} to {city}",
    " is it warm in {city} ?",
    "hello there .",
    "@desk on {day} I leave {city}",
]


def trips(count, seed=0):
    """Texts, no two of them alike, and their labels."""
    rng = np.random.default_rng(seed)
    texts = []
    labels = []
    for number in range(count):
        text = ""
        spans = []
        for word in str(rng.choice(_FORMS)).split(" "):
            if word.startswith("{"):
                name = word.strip("{}")
                word = str(rng.choice(CITIES if name == "city" else DAYS))
                spans.append({"start": len(text), "end": len(text) + len(word), "label": name})
            text += f"{word} "
        texts.append(f"{text}#{seed}{number}")
        labels.append(spans)
    return texts, labels
