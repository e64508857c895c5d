"""Untrained encoders, and texts from which a head on one can learn."""

import json
import string

import torch

_COLUMNS = "abc"


def as_words(vectors):
    """The first columns of each row, rounded, as a text such as "a2 b0 c4"."""
    levels = vectors[:, :3].round().clip(-2, 2).astype(int) + 2
    return [
        " ".join(f"{column}{level}" for column, level in zip(_COLUMNS, row, strict=True)) for row in levels
    ]


def save_bag_of_words(folder):
    """The name of a small BERT that knows those words."""
    import transformers

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    words += [f"{column}{level}" for column in _COLUMNS for level in range(5)]
    config = transformers.BertConfig(
        vocab_size=len(words),
        hidden_size=32,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
    )
    torch.manual_seed(0)
    transformers.BertModel(config).save_pretrained(folder)
    transformers.BertTokenizer({word: number for number, word in enumerate(words)}).save_pretrained(folder)
    return f"hf:{folder}"


def save_piece_encoder(folder, window=24):
    """The name of a small BERT that reads single letters and digits, and only so many at once."""
    import transformers

    marks = string.ascii_lowercase + string.digits
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *marks, *(f"##{mark}" for mark in marks)]
    config = transformers.BertConfig(
        vocab_size=len(words),
        hidden_size=32,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        max_position_embeddings=window,
    )
    torch.manual_seed(0)
    transformers.BertModel(config).save_pretrained(folder)
    transformers.BertTokenizer({word: number for number, word in enumerate(words)}).save_pretrained(folder)
    return f"hf:{folder}"


def save_picture_encoder(folder):
    """The name of a small ViT, whose files state pictures of 32 pixels."""
    import transformers

    config = transformers.ViTConfig(
        image_size=32,
        patch_size=16,
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
    )
    torch.manual_seed(0)
    transformers.ViTModel(config).save_pretrained(folder)
    stated = {"image_processor_type": "ViTImageProcessor", "size": {"height": 32, "width": 32}}
    (folder / "preprocessor_config.json").write_text(json.dumps(stated))
    return f"hf:{folder}"
