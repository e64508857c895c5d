"""Encoders, on tiny models of the real architectures that are made here."""

import functools
import json
import shutil
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import save_file

import alloop
from alloop.data.convert import as_inputs
from alloop.data.core import dataset_of
from alloop.data.inputs import TextInputs
from alloop.errors import DataError, ModelError, SettingsError
from alloop.labeling import defaults
from alloop.models import catalog, encoders
from alloop.models.neural.frozen import FrozenEncoderLearner
from alloop.models.preprocess import encoded

TEXTS = [
    f"{word} {'very ' * (row % 7)}" + "x " * (row // 14) for row in range(70) for word in ("good", "bad")
]
SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ALLOOP_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def bert(tmp_path):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad", "very", "x"]
    torch.manual_seed(0)
    model = transformers.BertModel(
        transformers.BertConfig(vocab_size=9, intermediate_size=16, **SIZES)
    ).eval()
    model.save_pretrained(tmp_path / "bert")
    transformers.BertTokenizer({word: at for at, word in enumerate(words)}).save_pretrained(tmp_path / "bert")
    return model, tmp_path / "bert"


def embed(folder, values, kind="text"):
    return encoders.Encoder(f"hf:{folder}", kind).embed(as_inputs(values))


def test_pooling_and_length_are_as_the_models_files_state(bert):
    model, folder = bert
    whole, cut = (
        model(torch.tensor([ids])).last_hidden_state[0].detach() for ids in ([2, 7, 5, 3], [2, 7, 3])
    )
    texts = ["very good", "a much longer text that needs padding"]
    assert np.allclose(embed(folder, texts)[0], whole.mean(0), atol=1e-5)
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text(
        '{"word_embedding_dimension": 16, "pooling_mode_cls_token": true, "pooling_mode_mean_tokens": false}'
    )
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 3}')
    steps = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
    (folder / "modules.json").write_text(
        json.dumps(
            [{"type": f"sentence_transformers.models.{k}", "name": k, "path": v} for k, v in steps.items()]
        )
    )
    assert np.allclose(embed(folder, texts)[0], cut[0] / cut[0].norm(), atol=1e-5)


def test_an_interrupted_embedding_resumes_and_nothing_is_embedded_twice(bert, monkeypatch):
    sizes = []
    forward = transformers.BertModel.forward

    @functools.wraps(forward)
    def counted(self, input_ids, **options):
        sizes.append(len(input_ids))
        if len(sizes) == 2:
            raise KeyboardInterrupt
        return forward(self, input_ids, **options)

    monkeypatch.setattr(transformers.BertModel, "forward", counted)
    with pytest.raises(KeyboardInterrupt):
        embed(bert[1], TEXTS)
    assert np.array_equal(embed(bert[1], TEXTS), embed(bert[1], TEXTS[::-1])[::-1])
    assert sizes == [64, 6, 6]


def test_cached_vectors_need_no_sentence_transformers(bert, monkeypatch):
    vectors = embed(bert[1], TEXTS)
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    assert np.array_equal(embed(bert[1], TEXTS), vectors)
    with pytest.raises(SettingsError, match="encoders extra"):
        embed(bert[1], ["not seen before"])


def test_a_bare_decoder_is_mean_pooled_too(bert, tmp_path):
    config = transformers.LlamaConfig(vocab_size=9, intermediate_size=16, **SIZES)
    decoder = transformers.LlamaForCausalLM(config).eval()
    decoder.save_pretrained(bert[1])
    expected = decoder.model(torch.tensor([[2, 7, 5, 3]])).last_hidden_state[0].mean(0).detach()
    assert np.allclose(embed(bert[1], ["very good", "x x x x x x"])[0], expected, atol=1e-5)


def test_pickled_weights_are_refused(bert):
    model, folder = bert
    (folder / "model.safetensors").unlink()
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    with pytest.raises(ModelError, match="safetensors"):
        embed(folder, ["good"])


@pytest.mark.parametrize(
    ("step", "message"),
    [("own.Pooling", "trust_remote_code"), ("sentence_transformers.models.Dense", "Dense")],
)
def test_a_step_with_code_or_weights_of_its_own_is_refused(step, message, bert):
    folder = bert[1]
    (folder / "own.py").write_text("raise SystemExit('this file was run')")
    (folder / "modules.json").write_text(json.dumps([{"type": step, "name": "0", "path": ""}]))
    with pytest.raises(ModelError, match=message):
        embed(folder, ["good"])


def test_the_loop_trains_a_head_and_its_saved_model_reads_new_texts(bert, tmp_path):
    data = alloop.Data(TEXTS, [text.split()[0] for text in TEXTS])
    alloop.Loop(data, f"hf:{bert[1]}", budget=40, directory=tmp_path / "run").run()
    assert alloop.load_model(tmp_path / "run").predict(["bad x very", "good x very"]).prediction.tolist() == [
        "bad",
        "good",
    ]


def test_pictures_are_preprocessed_as_the_models_files_state(tmp_path):
    model = transformers.Dinov2Model(transformers.Dinov2Config(image_size=8, patch_size=4, **SIZES)).eval()
    model.save_pretrained(tmp_path / "dino")
    stated = {"size": {"shortest_edge": 8}, "crop_size": 8, "image_mean": [0.5] * 3, "image_std": [0.25] * 3}
    (tmp_path / "dino/preprocessor_config.json").write_text(
        json.dumps({"image_processor_type": "BitImageProcessor", **stated})
    )
    expected = model(torch.tensor([2.0, -2, -2]).view(1, 3, 1, 1).expand(1, 3, 8, 8)).pooler_output.detach()
    assert np.allclose(
        embed(tmp_path / "dino", [Image.new("RGB", (30, 20), "red")], "image"), expected, atol=1e-4
    )


def test_labelling_uses_an_encoder_by_default_and_says_so_when_it_cannot(bert, monkeypatch, caplog):
    caplog.set_level("INFO", "alloop")
    data = dataset_of(alloop.Data(TEXTS, classes=["a", "b"]))
    monkeypatch.setitem(encoders.DEFAULTS, "text", f"hf:{bert[1]}")
    assert defaults.for_a_person(data, {})["semi_supervised"] and "pretrained" in caplog.text
    monkeypatch.setattr(encoders, "available", lambda: False)
    assert defaults.for_a_person(data, {})["model"] is None and "[encoders]" in caplog.text


@pytest.mark.parametrize("kept", [[], ["tokenizer_config.json"]])
def test_a_folder_without_its_vocabulary_is_refused(kept, bert):
    for file in bert[1].iterdir():
        if file.name not in ("config.json", "model.safetensors", *kept):
            file.unlink()
    with pytest.raises(ModelError, match="tokenizer"):
        encoders.Encoder(f"hf:{bert[1]}", "text")


def test_a_snapshot_that_another_program_began_is_completed_at_its_commit(bert, tmp_path, monkeypatch):
    snapshot = tmp_path / "hub/snapshots/abc"
    shutil.copytree(bert[1], snapshot, ignore=shutil.ignore_patterns("tokenizer*", "vocab*"))
    downloaded = []

    def snapshot_download(name, revision=None, local_files_only=False, **options):
        if not local_files_only:
            downloaded.append(revision)
            shutil.copytree(bert[1], snapshot, dirs_exist_ok=True)
        return snapshot

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    assert np.array_equal(embed("owner/name", TEXTS[:2]), embed(bert[1], TEXTS[:2]))
    assert downloaded == ["abc"]


def test_weights_that_would_be_left_random_are_refused(bert):
    model, folder = bert
    kept = {name: value for name, value in model.state_dict().items() if "word_embeddings" not in name}
    save_file(kept, folder / "model.safetensors")
    with pytest.raises(ModelError, match=r"word_embeddings.*random"):
        embed(folder, ["good"])


def test_gpt2_needs_no_padding_token_and_t5_no_decoder(bert, tmp_path):
    gpt2 = transformers.GPT2Model(transformers.GPT2Config(vocab_size=4, n_embd=8, n_layer=1, n_head=2)).eval()
    gpt2.save_pretrained(tmp_path / "gpt2")
    vocabulary = {"<|endoftext|>": 0, "a": 1, "b": 2, "c": 3}
    transformers.GPT2Tokenizer(vocabulary, []).save_pretrained(tmp_path / "gpt2")
    expected = gpt2(torch.tensor([[1, 2]])).last_hidden_state[0].mean(0).detach()
    assert np.allclose(embed(tmp_path / "gpt2", ["ab", "cabcab"])[0], expected, atol=1e-5)
    assert np.isfinite(encoders.Encoder(f"hf:{tmp_path}/gpt2", "text").embed(TextInputs([""]))).all()

    config = transformers.T5Config(vocab_size=9, d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2)
    t5 = transformers.T5ForConditionalGeneration(config).eval()
    t5.save_pretrained(bert[1])
    expected = t5.encoder(torch.tensor([[2, 7, 5, 3]])).last_hidden_state[0].mean(0).detach()
    assert np.allclose(embed(bert[1], ["very good", "x x x x x"])[0], expected, atol=1e-5)


@pytest.mark.parametrize("architecture", ["without pooler", "ViTForMaskedImageModeling", "ViTMAEModel"])
def test_a_vit_without_a_trained_pooler_gives_its_class_token(architecture, tmp_path):
    sizes = {"image_size": 8, "patch_size": 4, "encoder_stride": 4, "intermediate_size": 16, **SIZES}
    if architecture == "ViTMAEModel":
        saved = body = transformers.ViTMAEModel(transformers.ViTMAEConfig(mask_ratio=0.75, **sizes))
    elif architecture == "without pooler":
        saved = body = transformers.ViTModel(transformers.ViTConfig(**sizes), add_pooling_layer=False)
    else:
        saved = transformers.ViTForMaskedImageModeling(transformers.ViTConfig(**sizes))
        body = saved.vit
    saved.eval().save_pretrained(tmp_path / "vit")
    (tmp_path / "vit/preprocessor_config.json").write_text(
        '{"image_processor_type": "ViTImageProcessor", "size": 8, "do_normalize": false}'
    )
    pixels = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)
    body.config.mask_ratio = 0.0
    expected = body(torch.from_numpy(pixels).permute(2, 0, 1)[None] / 255).last_hidden_state[:, 0].detach()
    assert np.allclose(embed(tmp_path / "vit", [Image.fromarray(pixels)], "image"), expected, atol=1e-4)


def test_e5_gets_its_prefix_once(bert, tmp_path):
    model, folder = bert
    pool = as_inputs(["good", "query: good"])
    with_prefix = model(torch.tensor([[2, 1, 1, 5, 3]])).last_hidden_state[0].mean(0).detach()
    for name, has_prefix in {"e5-small-v2": True, "multilingual-e5-large-instruct": False}.items():
        state = encoded.fit(pool, f"hf:{shutil.copytree(folder, tmp_path / name)}")
        bare, prefixed = encoded.apply(state, pool).take(pool.rows)
        assert torch.allclose(prefixed, with_prefix, atol=1e-5)
        assert torch.allclose(bare, with_prefix, atol=1e-5) == has_prefix


def table_and_labels():
    """Both columns are needed to tell the class."""
    table = pd.DataFrame({"text": [f"{text} number n{row}x" for row, text in enumerate(TEXTS)]})
    table["shop"] = ["north", "north", "south", "south"] * 35
    return table, [f"{text.split()[0]} {shop}" for text, shop in zip(table.text, table.shop, strict=True)]


def test_a_tables_other_columns_stand_beside_the_encoder(bert, tmp_path):
    table, labels = table_and_labels()
    assert catalog.default_encoder(as_inputs(table)) is not None
    data = alloop.Data(table, labels)
    alloop.Loop(data, f"hf:{bert[1]}", "random", initial=100, budget=100, directory=tmp_path / "run").run()
    saved = alloop.load_model(tmp_path / "run")
    assert (saved.predict(table[["shop", "text"]]).prediction == labels).mean() > 0.95
    with pytest.raises(DataError, match="'shop'"):
        saved.predict(table[["text"]])


def test_a_saved_model_refuses_other_weights_in_its_encoders_folder(bert, tmp_path):
    model, folder = bert
    data = alloop.Data(TEXTS, [text.split()[0] for text in TEXTS])
    alloop.Loop(data, f"hf:{folder}", budget=20, directory=tmp_path / "run").run()
    transformers.BertModel(model.config).save_pretrained(folder)
    with pytest.raises(ModelError, match="not those that this model was trained on"):
        alloop.load_model(tmp_path / "run").predict(["good"])


ENGLISH = [
    "Where is my new card?",
    "I was charged twice for one payment",
    "Cancel it",
    "The app will not open",
]
FOREIGN = {
    "de": ["Wo ist meine neue Karte?", "Die Zahlung wurde zweimal abgebucht", "Bitte das Konto schließen"],
    "es": [
        "¿Dónde está mi tarjeta nueva?",
        "Me han cobrado dos veces el mismo pago",
        "Quiero cerrar la cuenta",
    ],
    "zh": ["我的新卡在哪里", "同一笔付款被扣了两次", "请关闭我的账户"],
}


@pytest.mark.parametrize("language", FOREIGN)
def test_other_languages_get_a_multilingual_encoder_or_a_warning(language, bert):
    english, foreign = as_inputs(ENGLISH * 10), as_inputs(FOREIGN[language] * 10)
    assert catalog.default_encoder(english) == encoders.DEFAULTS["text"]
    assert catalog.default_encoder(foreign) == encoders.MULTILINGUAL
    with warnings.catch_warnings(action="error", category=alloop.AlloopWarning):
        encoded.fit(foreign, f"hf:{bert[1]}")  # nothing shows that this one is English
        (bert[1] / "vocab.txt").write_text("because\nalthough\nchildren\nyesterday\nremember\nthemselves")
        encoded.fit(english, f"hf:{bert[1]}")
    with pytest.warns(alloop.AlloopWarning, match=rf"only English.*\({language}\).*multilingual"):
        encoded.fit(foreign, f"hf:{bert[1]}")


def test_a_run_that_began_without_the_other_columns_goes_on_without_them(bert, tmp_path, monkeypatch):
    data = alloop.Data(*table_and_labels())
    with monkeypatch.context() as earlier:
        fit = encoded.fit
        earlier.setattr(encoded, "fit", lambda *arguments: encoded.plain(fit(*arguments)))
        describe = FrozenEncoderLearner.describe
        earlier.setattr(
            FrozenEncoderLearner,
            "describe",
            lambda *arguments: {
                key: value for key, value in describe(*arguments).items() if key != "encoder"
            },
        )
        alloop.Loop(data, f"hf:{bert[1]}", "random", budget=20, directory=tmp_path / "run").run()
    for budget in (40, 60):
        loop = alloop.Loop(data, budget=budget, directory=tmp_path / "run")
        assert loop.run().labels.iloc[-1] == budget
        assert loop.model.head.in_features == SIZES["hidden_size"]


def test_a_run_is_not_resumed_with_other_weights_in_its_encoders_folder(bert, tmp_path):
    model, folder = bert
    data = alloop.Data(TEXTS, [text.split()[0] for text in TEXTS])
    alloop.Loop(data, f"hf:{folder}", budget=20, directory=tmp_path / "run").run()
    transformers.BertModel(model.config).save_pretrained(folder)
    with pytest.raises(alloop.MismatchError, match="weights"):
        alloop.Loop(data, budget=40, directory=tmp_path / "run")
