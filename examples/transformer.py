"""A small transformer in a LightningModule, with a collate function that pads each batch, in a loop.

The training_step gets the dicts that `pad` makes, with the labels that were asked for. BALD chooses them.
"""

import random

import lightning as L
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

import alloop

TOPICS = {
    "card": ["card", "pin", "chip", "contactless", "expired", "stolen"],
    "fee": ["fee", "charge", "rate", "cost", "commission", "extra"],
    "transfer": ["transfer", "send", "recipient", "pending", "arrive", "abroad"],
}
FILLERS = ["my", "the", "why", "is", "was", "please", "help", "today", "a", "not"]
VOCABULARY = FILLERS + [word for words in TOPICS.values() for word in words]
WORDS = {word: number for number, word in enumerate(VOCABULARY, start=1)}


def messages(count, seed):
    rng = random.Random(seed)
    for _ in range(count):
        topic = rng.choice(list(TOPICS))
        words = rng.choices(FILLERS, k=rng.randint(1, 9)) + rng.choices(TOPICS[topic], k=2)
        rng.shuffle(words)
        yield " ".join(words), topic


def pad(rows):
    tokens = [torch.tensor([WORDS[word] for word in text.split()]) for text, _ in rows]
    input_ids = pad_sequence(tokens, batch_first=True)
    labels = torch.tensor([list(TOPICS).index(topic) for _, topic in rows])
    return {"input_ids": input_ids, "attention_mask": input_ids > 0, "labels": labels}


class Transformer(L.LightningModule):
    def __init__(self, width=32):
        super().__init__()
        self.words = nn.Embedding(len(WORDS) + 1, width, padding_idx=0)
        self.positions = nn.Embedding(16, width)
        self.encoder = nn.TransformerEncoderLayer(width, 2, 64, dropout=0.1, batch_first=True)
        self.head = nn.Linear(width, len(TOPICS))

    def forward(self, input_ids, attention_mask):
        vectors = self.words(input_ids) + 0.1 * self.positions.weight[: input_ids.shape[1]]
        vectors = self.encoder(vectors, src_key_padding_mask=~attention_mask)
        mask = attention_mask[..., None]
        return self.head((vectors * mask).sum(1) / mask.sum(1))

    def training_step(self, batch, batch_idx):
        logits = self(batch["input_ids"], batch["attention_mask"])
        return F.cross_entropy(logits, batch["labels"])

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), lr=0.01)


data = alloop.Data(list(messages(500, seed=0)), test=list(messages(200, seed=1)), collate=pad)
loop = alloop.Loop(
    data, Transformer, "bald", initial=15, query_size=15, budget=60, trainer={"max_epochs": 25}
)
print(loop.run()[["labels", "accuracy"]])
print(loop.predict(["why is my card expired", "please send abroad today"]))
