"""Pieces of ordinary Lightning projects, written as if alloop did not exist."""

import lightning as L
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset

import alloop
from tests.support import points

X, Y = map(torch.tensor, points(90))
TEST_X, TEST_Y = map(torch.tensor, points(30, seed=1))
Y = Y.long()


def sequences(count, seed=0):
    """Tokens of varying number, which tell the class."""
    generator = torch.Generator().manual_seed(seed)
    lengths = torch.randint(3, 10, (count,), generator=generator).tolist()
    return [
        (1 + 5 * (row % 3) + torch.randint(5, (length,), generator=generator), row % 3)
        for row, length in enumerate(lengths)
    ]


def padded(tokens):
    return pad_sequence(list(tokens), batch_first=True)


class Points(Dataset):
    def __init__(self, inputs, labels, transform=None):
        self.inputs = inputs
        self.labels = labels
        self.transform = transform

    def __len__(self):
        return len(self.inputs)

    def __getitem__(self, row):
        input = self.inputs[row]
        if self.transform is not None:
            input = self.transform(input)
        return input, int(self.labels[row])


class Loaders(L.LightningDataModule):
    def __init__(self, train, test=None, val=None, collate_fn=None, **options):
        super().__init__()
        self.options = options or {"batch_size": 8, "shuffle": True}
        self.train = train
        self.collate_fn = collate_fn
        if test is not None:
            self.test_dataloader = lambda: DataLoader(test, 16, collate_fn=collate_fn)
        if val is not None:
            self.val_dataloader = lambda: DataLoader(val, 16, collate_fn=collate_fn)

    def train_dataloader(self):
        return DataLoader(self.train, collate_fn=self.collate_fn, **self.options)


class Net(L.LightningModule):
    """Keeps its training batches."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(6, 12), nn.ReLU(), nn.Dropout(0.2), nn.Linear(12, 3))
        self.batches = []

    def forward(self, x):
        return self.layers(x)

    def training_step(self, batch, batch_idx):
        self.batches.append(batch)
        return self.loss(batch)

    def loss(self, batch):
        x, y = batch
        return F.cross_entropy(self(x), y)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.05)


class Bag(Net):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(16, 6, padding_idx=0)

    def forward(self, tokens, lengths):
        return self.layers(self.words(tokens).sum(1) / lengths[:, None])


def loop_of(data, model=Net, strategy="margin", **options):
    usual = {"initial": 18, "query_size": 6, "budget": 24, "training": {"min_steps": 24, "epochs": 1}}
    return alloop.Loop(data, model, strategy, **usual | options)
