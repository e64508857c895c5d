"""A careful fine-tuning loop written by hand, with nothing of alloop in it: the reference for `finetuning`.

Mean pooling as the model was trained with, a higher rate for the new head, AdamW, warm-up and linear decay,
clipped gradients, each batch padded to its longest text, and the test texts sorted by length.
"""

import math

import numpy as np
import torch
from torch import nn
from transformers import AutoModel, AutoTokenizer, get_linear_schedule_with_warmup

BATCH_SIZE = 16
EPOCHS = 8
LEAST_STEPS = 200
BACKBONE_RATE = 5e-5
HEAD_RATE = 1e-2


class Classifier(nn.Module):
    def __init__(self, name: str, classes: int) -> None:
        super().__init__()
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.backbone = AutoModel.from_pretrained(name)
        self.head = nn.Sequential(nn.Dropout(0.1), nn.Linear(self.backbone.config.hidden_size, classes))

    def forward(self, texts: list[str]) -> torch.Tensor:
        batch = self.tokenizer(texts, padding=True, truncation=True, max_length=256, return_tensors="pt")
        states = self.backbone(**batch).last_hidden_state
        mask = batch["attention_mask"][..., None]
        return self.head((states * mask).sum(1) / mask.sum(1))


def train(name: str, texts: np.ndarray, targets: np.ndarray, classes: int, seed: int) -> Classifier:
    torch.manual_seed(seed)
    model = Classifier(name, classes).train()
    groups = [
        {"params": model.backbone.parameters(), "lr": BACKBONE_RATE},
        {"params": model.head.parameters(), "lr": HEAD_RATE},
    ]
    optimizer = torch.optim.AdamW(groups, weight_decay=0.01, fused=True)
    batches = math.ceil(len(texts) / BATCH_SIZE)
    epochs = max(EPOCHS, math.ceil(LEAST_STEPS / batches))
    schedule = get_linear_schedule_with_warmup(optimizer, epochs * batches // 10, epochs * batches)
    for _ in range(epochs):
        for rows in torch.randperm(len(texts)).split(BATCH_SIZE):
            logits = model(texts[rows.numpy()].tolist())
            loss = nn.functional.cross_entropy(logits, torch.from_numpy(targets[rows.numpy()]))
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
    return model.eval()


@torch.inference_mode()
def accuracy(model: Classifier, texts: np.ndarray, targets: np.ndarray) -> float:
    order = np.argsort([len(text) for text in texts])
    right = 0
    for rows in np.array_split(order, math.ceil(len(texts) / 64)):
        right += int((model(texts[rows].tolist()).argmax(1).numpy() == targets[rows]).sum())
    return right / len(texts)
