"""An ordinary image project, a LightningDataModule with augmentation and a LightningModule, in a loop.

The DataModule's training set is the pool. Its augmentation applies to training alone: for scoring, the
training set is read with the test set's transform. torchvision's transforms would serve as well as these.
"""

import lightning as L
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset, random_split

import alloop


def normalize(image):
    return (image / 16 - 0.3) / 0.4


def augment(image):
    return normalize(image * (0.8 + 0.4 * torch.rand(())) + torch.randn_like(image))


class Digits(Dataset):
    def __init__(self, rows, transform):
        digits = load_digits()
        self.images = torch.tensor(digits.images[rows], dtype=torch.float32)[:, None]
        self.targets = digits.target[rows].tolist()
        self.transform = transform

    def __len__(self):
        return len(self.targets)

    def __getitem__(self, index):
        return self.transform(self.images[index]), self.targets[index]


class DigitsDataModule(L.LightningDataModule):
    def setup(self, stage):
        if stage == "fit":
            self.train, self.val = random_split(Digits(slice(1400), augment), [1200, 200])
        if stage == "test":
            self.test = Digits(slice(1400, None), normalize)

    def train_dataloader(self):
        return DataLoader(self.train, batch_size=16, shuffle=True)

    def val_dataloader(self):
        return DataLoader(self.val, batch_size=256)

    def test_dataloader(self):
        return DataLoader(self.test, batch_size=256)


class Classifier(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(1, 16, 3), nn.ReLU(), nn.Flatten())
        self.head = nn.Sequential(nn.Dropout(0.3), nn.Linear(16 * 6 * 6, 10))

    def forward(self, images):
        return self.head(self.features(images))

    def training_step(self, batch, batch_idx):
        images, labels = batch
        return F.cross_entropy(self(images), labels)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=0.01)


data = alloop.Data.from_datamodule(DigitsDataModule())
loop = alloop.Loop(
    data, Classifier, "badge", initial=30, query_size=30, budget=120, trainer={"max_epochs": 12}
)
print(loop.run()[["labels", "accuracy"]])
print(loop.predict(torch.tensor(load_digits().images[-3:, None], dtype=torch.float32)))  # raw pixels
