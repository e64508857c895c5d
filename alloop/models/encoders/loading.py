"""Loads an encoder from its folder. Only safetensors are read, and none of the folder's code is run."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from alloop.data.pictures import as_image
from alloop.errors import ModelError, listing, missing_extra
from alloop.models.encoders import timm_models
from alloop.models.encoders.folders import stated

Encode = Callable[[list[Any]], Tensor]  # n texts or prepared pictures to vectors (n, units)
Process = Callable[[list[Any]], Mapping[str, Tensor]]  # n pictures to a model's arguments

_STEPS = {"Transformer", "Pooling", "Normalize"}  # others have weights of their own, perhaps pickled
_SAFELY = {"use_safetensors": True, "trust_remote_code": False}
_INTERPOLATE = "interpolate_pos_encoding"  # without it, a ViT refuses pictures of another size
_UNUSED = ("pooler", "mask_token", "num_batches_tracked")  # weights that a checkpoint may lack


def load(folder: Path, kind: str, is_resized: bool = False) -> Encode:
    """`is_resized` says that pictures may have another size than in the model's training."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    with quiet(), torch.random.fork_rng(devices=[]):
        if kind == "text":
            return _text_encoder(folder, device)
        return _image_encoder(folder, device, is_resized)


@contextmanager
def quiet() -> Iterator[None]:
    """Without the library's bars and its report of unused weights. The user's own choice is put back."""
    from transformers import logging

    verbosity = logging.get_verbosity()
    had_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


def _text_encoder(folder: Path, device: str) -> Encode:
    model = text_model(folder, device)

    def encode(texts: list[str]) -> Tensor:
        texts = tokenizable(texts, model.tokenizer)
        return model.encode(texts, batch_size=len(texts), convert_to_tensor=True, show_progress_bar=False)

    return encode


def tokenizable(texts: list[str], tokenizer: Any) -> list[str]:
    """A tokenizer refuses half of a surrogate pair, and a model cannot read no token at all."""
    for_empty = ""
    if not tokenizer("")["input_ids"]:
        for_empty = tokenizer.pad_token
    return [text.encode(errors="replace").decode() if text.strip() else for_empty for text in texts]


def text_model(folder: Path, device: str) -> Any:
    """Sentence-transformers applies the pooling, prompt and length that the folder states."""
    try:
        from sentence_transformers import SentenceTransformer
        from sentence_transformers.sentence_transformer.modules import Pooling
    except ModuleNotFoundError as error:
        raise missing_extra("A pretrained text encoder", "encoders") from error

    steps = _stated_steps(folder)
    model = SentenceTransformer(
        str(folder),
        device=device,
        local_files_only=True,
        trust_remote_code=False,
        model_kwargs={"use_safetensors": True, "dtype": torch.float32},
    )
    if not steps:  # for a decoder the library would take the last token, but cached vectors are means
        model[1] = Pooling(model.get_embedding_dimension(), "mean")
        model.tokenizer.padding_side = "right"  # or a token's position would depend on the batch
    _complete_tokenizer(model.tokenizer, folder)
    # Only transformers itself tells which weights it did not find, so it is asked once more.
    transformer: Any = model[0].auto_model
    _, report = type(transformer).from_pretrained(
        folder, config=transformer.config, output_loading_info=True, **_SAFELY
    )
    _refuse_random_weights(report["missing_keys"], folder)
    return model


def _stated_steps(folder: Path) -> list[str]:
    steps = [module["type"].rpartition(".")[2] for module in stated(folder, "modules.json")]
    others = [step for step in steps if step not in _STEPS]
    if others:
        raise ModelError(f"The encoder in {folder} has a {others[0]} step, which alloop cannot apply.")
    return steps


def _complete_tokenizer(tokenizer: Any, folder: Path) -> None:
    if len(tokenizer) < len(tokenizer.all_special_tokens) + 2:
        raise ModelError(f"The tokenizer in {folder} knows no words. Copy or download all of its files.")
    if tokenizer.pad_token is None:  # as with GPT-2. Padding is masked, so any token serves
        tokenizer.pad_token = tokenizer.eos_token or tokenizer.unk_token


def is_optional(weight_name: str) -> bool:
    return any(part in weight_name for part in _UNUSED)


def _refuse_random_weights(missing: Iterable[str], folder: Path) -> None:
    needed = sorted(name for name in missing if not is_optional(name))
    if needed:
        raise ModelError(
            f"The encoder in {folder} lacks the weights {listing(needed, 3)}, which would be left random. "
            "Save the whole model with save_pretrained, or name another."
        )


def _image_encoder(folder: Path, device: str, is_resized: bool) -> Encode:
    model = image_model(folder).eval().to(device)
    options = {}
    if is_resized and _INTERPOLATE in inspect.signature(model.model.forward).parameters:
        options[_INTERPOLATE] = True

    def encode(pictures: list[Mapping[str, Tensor]]) -> Tensor:
        if len({picture["pixel_values"].shape for picture in pictures}) > 1:
            return torch.cat([encode([picture]) for picture in pictures])
        batch = {name: torch.cat([picture[name] for picture in pictures]).to(device) for name in pictures[0]}
        return model(**batch, **options)

    return encode


class PooledModel(nn.Module):
    """A model of transformers as a map from processed pictures to vectors (n, units).

    `untrained` names the weights that its files lacked.
    """

    def __init__(self, model: Any, untrained: Iterable[str] = ()) -> None:
        super().__init__()
        self.model = model
        self._has_random_pooler = any("pooler" in name for name in untrained)

    def forward(self, pixel_values: Tensor, **others: Any) -> Tensor:
        result = self.model(pixel_values=pixel_values, **others)
        pooled = getattr(result, "pooler_output", None)
        if pooled is not None and not self._has_random_pooler:
            return pooled.flatten(1)
        states = result.last_hidden_state
        if states.ndim == 4:  # feature maps, which have no class token
            return states.mean((2, 3))
        return states[:, 0]

    def save(self, folder: Path) -> None:
        """As files from which `image_model` makes the same."""
        weights = self.model.state_dict()
        if self._has_random_pooler:
            weights = {name: value for name, value in weights.items() if "pooler" not in name}
        self.model.save_pretrained(folder, state_dict=weights)


def image_model(folder: Path) -> PooledModel | timm_models.TimmModel:
    from transformers import AutoModel

    config = stated(folder, "config.json")
    if timm_models.needs_timm(config):
        return timm_models.TimmModel(folder, config)
    if timm_models.is_timm(config):
        return PooledModel(timm_models.resnet(folder, config))
    model, report = AutoModel.from_pretrained(folder, output_loading_info=True, **_SAFELY)
    _refuse_random_weights(report["missing_keys"], folder)
    if hasattr(model.config, "mask_ratio"):  # a masked autoencoder would hide random patches
        model.config.mask_ratio = 0.0
    model = getattr(model, "vision_model", model)  # of a model of both pictures and texts, such as CLIP
    return PooledModel(model.float(), report["missing_keys"])


def image_processor(folder: Path, side: int | None = None) -> Process:
    """As the model's files state. With `side`, each picture is resized whole to that square instead."""
    from transformers.models.auto.image_processing_auto import AutoImageProcessor

    config = stated(folder, "config.json")
    if timm_models.is_timm(config):
        settings = config["pretrained_cfg"]
        if side:
            settings = {**settings, "input_size": (3, side, side), "crop_pct": 1.0}
        return partial(_processed, timm_models.Processor(settings), side)
    processor = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    if side:
        processor.do_resize = False
        processor.do_center_crop = False
    return partial(_processed, partial(processor, return_tensors="pt"), side)


def _processed(processor: Process, side: int | None, images: list[Any]) -> Mapping[str, Tensor]:
    pictures = [as_image(image).convert("RGB") for image in images]
    if side:
        pictures = [picture.resize((side, side), Image.Resampling.BICUBIC) for picture in pictures]
    return processor(pictures)
