"""A fine-tuned network as a Model. Its file holds the whole encoder, so it opens without the hub."""

from typing import Any, cast

from torch import nn

from alloop.data.inputs import Inputs
from alloop.models.base import Embed, SavedState
from alloop.models.finetuning.files import Files, as_tensors, backbone_of, from_tensors, trained_files, under
from alloop.models.finetuning.network import FineTuned
from alloop.models.finetuning.ordering import SortingScorer
from alloop.models.neural.model import NeuralModel, joined, members_of
from alloop.models.preprocess.preprocessor import Preprocessor
from alloop.seeds import seeded
from alloop.tasks.base import Task

_BATCH_SIZES = {"text": 32, "image": 16}
_BACKBONE = "features.backbone."


class FineTunedModel(NeuralModel):
    """`files` are those of the encoder that training leaves as they are, such as its tokenizer's."""

    def __init__(
        self, task: Task, module: nn.Module, preprocessor: Preprocessor, files: Files, precision: str | None
    ) -> None:
        super().__init__(task, module, preprocessor, precision=precision)
        self._files = files
        self.note_on_module()

    def signals(
        self,
        inputs: Inputs,
        embedding: Embed | None = None,
        batch_size: int | None = None,
        precision: str | None = None,
    ) -> Any:
        reads = self.preprocessor.state["reads"]
        if batch_size is None:
            batch_size = _BATCH_SIZES[reads]
        scorer = super().signals(inputs, embedding, batch_size, precision)
        if reads == "text":
            return SortingScorer(scorer, batch_size)
        return scorer

    def save(self) -> SavedState:
        members = cast(list[FineTuned], members_of(self.native))
        tensors = as_tensors(self._files, "files/")
        for number, member in enumerate(members):
            tensors |= as_tensors(trained_files(member.features.backbone), f"{number}/files/")
            for name, value in member.state_dict().items():
                if not name.startswith(_BACKBONE):
                    tensors[f"{number}/head/{name}"] = value.detach().cpu().contiguous().clone()
        about = {
            "model": self.preprocessor.state["name"],
            "ensemble": len(members),
            "preprocessing": self.preprocessor.state,
        }
        return SavedState(tensors, about)


def saved_files(state: SavedState) -> Files:
    return from_tensors(state.tensors, "files/")


def saved_module(task: Task, state: SavedState) -> nn.Module:
    """The module that `FineTunedModel.save` was given."""
    return joined([_member(task, state, number) for number in range(state.about["ensemble"])], task)


def _member(task: Task, state: SavedState, number: int) -> FineTuned:
    own_files = from_tensors(state.tensors, f"{number}/files/")
    backbone = backbone_of({**saved_files(state), **own_files}, state.about["preprocessing"])
    head = under(f"{number}/head/", state.tensors)
    units = len(head["features.scale.factor"])
    with seeded("load"):
        member = FineTuned(backbone, units, head["head.weight"].shape[1] - units, task)
    member.to(head["head.weight"].dtype).load_state_dict(head, strict=False)
    return member
