"""A language model labels a whole query in one request. Its labels are a machine's, not a person's.

`complete` is a mock of a chat service, so that this runs anywhere. Put your provider's call in its place.
"""

import itertools
import json

import alloop

TOPICS = {
    "billing": ["my invoice is wrong", "I was charged twice", "the refund has not come"],
    "delivery": ["my parcel is late", "the courier lost my box", "the tracking page is stuck"],
    "account": ["I forgot my password", "my login is blocked", "please change my email address"],
}
OPENINGS = ["Hello,", "Help:", "Good morning,", "Urgent:", "Hi team,", "Sorry, but"]
ENDINGS = ["since Monday.", "again.", "and I am worried.", "so please call me."]
phrases = itertools.chain(*TOPICS.values())
messages = [" ".join(parts) for parts in itertools.product(OPENINGS, phrases, ENDINGS)]


def complete(prompt):
    """Streams its reply, a line of JSON at a time."""
    for id, text in json.loads(prompt.splitlines()[-1]).items():
        topic = next((name for name, known in TOPICS.items() if any(part in text for part in known)), None)
        yield json.dumps({"id": id, "topic": topic})


def oracle(items):
    texts = json.dumps({item.id: item.input for item in items})
    prompt = (
        f"Give each message a topic from {list(TOPICS)}, or null, as JSON lines of id and topic.\n{texts}"
    )
    for line in complete(prompt):
        answer = json.loads(line)
        yield answer["id"], answer["topic"]  # stored at once, so a broken connection loses none


data = alloop.Data(messages, classes=list(TOPICS))
loop = alloop.Loop(data, initial=20, query_size=10, budget=40, directory="runs/topics")
history = loop.run(oracle, batch=True)
print(history[["round", "labels", "stopped"]])
print(loop.predict(["I was charged twice for one order", "where is my parcel?"]))
