"""Photos get a pretrained encoder by default. A tiny untrained one stands in for it."""

import copy
import threading

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

import alloop
from alloop.data.convert import as_inputs
from alloop.data.images import ImageInputs
from alloop.errors import SettingsError
from alloop.models import catalog, encoders, photos
from alloop.models.encoders import loading, pictures
from tests.models.tiny_encoder import save_picture_encoder

BRIEF = {"initial": 6, "query_size": 4, "budget": 6}
FEW_STEPS = {"min_steps": 2, "epochs": 1}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return save_picture_encoder(tmp_path_factory.mktemp("vit"))


@pytest.fixture(autouse=True)
def tiny_default(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("ALLOOP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setitem(encoders.DEFAULTS, "image", tiny)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("photos")
    for name, colour in {"red": (200, 0), "green": (0, 200)}.items():
        (root / name).mkdir()
        for row in range(8):
            Image.new("RGB", (90 + row, 70), (*colour, 9 * row)).save(root / name / f"{row}.png")
    return root


@pytest.fixture
def data(folder):
    return alloop.load_data(folder, test=folder)


def model_of(loop):
    return loop._run.store.get("settings")["model"]


def embed(name, sources):
    return encoders.Encoder(name, "image").embed(ImageInputs(sources))


def noise(width, height):
    """Smooth, so that it looks alike at any size."""
    coarse = np.random.default_rng(0).integers(0, 256, (3, 4, 3), np.uint8)
    return Image.fromarray(coarse).resize((width, height))


@pytest.mark.parametrize(
    ("mode", "size", "ending"),
    [
        ("RGB", (32, 32), "@168px"),
        ("RGB", (400, 300), "@224px"),
        ("L", (200, 200), "@224px"),
        ("L", (28, 28), None),
        ("L", (48, 48), None),
        ("RGB", (16, 16), None),
    ],
)
def test_what_counts_as_photos_and_the_size_that_suits_them(mode, size, ending, tiny):
    pool = as_inputs([Image.new(mode, size)] * 3)
    assert photos.are_photos(pool) == bool(ending)
    if ending:
        assert catalog.default_encoder(pool) == tiny + ending


def test_the_default_is_said_learns_and_reads_new_pictures(data, folder, tiny, tmp_path, caplog):
    loop = alloop.Loop(data, strategy="bald", directory=tmp_path / "run", **{**BRIEF, "budget": 10})
    assert model_of(loop) == f"{tiny}@168px" and "Pass 'cnn' as model" in caplog.text
    assert loop.run().accuracy.iloc[-1] == 1
    saved = alloop.load_model(tmp_path / "run")
    from_file = saved.predict(folder / "red/0.png")
    from_array = saved.predict(np.asarray(Image.open(folder / "red/0.png"))[None] / 255)
    assert from_file.prediction.tolist() == ["red"]
    assert from_array.confidence[0] == pytest.approx(from_file.confidence[0])
    study = alloop.study_prioritization(
        data, strategies=["deepgini"], weights=loop.model.state_dict(), seeds=1
    )
    assert len(study.summary)


def test_the_module_takes_pictures_as_cnn_did(data, folder):
    loop = alloop.Loop(data, **{**BRIEF, "budget": 10})
    loop.run()
    arrays = [np.asarray(Image.open(folder / name / "0.png").resize((32, 32))) for name in ("green", "red")]
    pictures = torch.from_numpy(np.stack(arrays)).permute(0, 3, 1, 2) / 255
    for module in (loop.model, copy.deepcopy(loop.model)):
        probs = module(pictures).softmax(1).detach()
        assert probs.argmax(1).tolist() == [0, 1]
        assert probs.amax(1).tolist() == pytest.approx(loop.predict(pictures).confidence.tolist())


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"training": {"augment": True}}, "training"),
        ({"ensemble": 2}, "ensemble"),
        ({"strategy": "coreset(layer=features.2)"}, "layer"),
    ],
)
def test_settings_that_were_written_for_cnn_keep_it(settings, reason, data, caplog):
    assert model_of(alloop.Loop(data, **settings)) == "cnn"
    assert f"Since {reason} is set" in caplog.text and "32 × 32" in caplog.text


def test_a_comparison_takes_the_encoder_unless_a_strategy_names_a_layer(data, caplog):
    alloop.compare(data, strategies=["random"], seeds=1, **BRIEF)
    assert "a head on the pretrained" in caplog.text
    alloop.compare(data, strategies=["coreset(layer=features.2)"], seeds=1, trainer={"max_steps": 2}, **BRIEF)
    assert "Since layer is set" in caplog.text


def test_without_the_extra_cnn_is_said_and_the_run_keeps_it(data, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.warns(alloop.AlloopWarning, match=r"32 × 32.*\[encoders\]"):
        patch.setattr(encoders, "available", lambda: False)
        alloop.Loop(data, directory=tmp_path / "run", **BRIEF).ask()
    assert model_of(alloop.Loop(data, directory=tmp_path / "run")) == "cnn"


def test_a_study_that_began_with_cnn_resumes_with_it(data, tmp_path, caplog):
    options = {"strategies": ["random"], "seeds": 1, "directory": tmp_path / "study"}
    first = alloop.compare(data, training=FEW_STEPS, **options, **BRIEF)
    caplog.clear()
    assert alloop.compare(data, **options).curves.equals(first.curves)
    assert "pretrained" not in caplog.text


def test_without_the_hub_cnn_is_said(data, monkeypatch):
    monkeypatch.setitem(encoders.DEFAULTS, "image", "hf:nobody/nothing")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.warns(alloop.AlloopWarning, match="The model is 'cnn'.*Cannot download"):
        assert model_of(alloop.Loop(data)) == "cnn"


def test_labelling_takes_the_same_default(folder, cli):
    code, output = cli("label", folder, "--out", "run", "--files", "--classes", "a,b")
    assert code == 0 and output.count("a head on the pretrained") == 1


def test_a_size_shows_the_whole_picture_and_has_its_own_vectors(tiny):
    picture = noise(120, 40)
    pixels = torch.tensor(np.array(picture.resize((64, 64)))).permute(2, 0, 1)[None] / 127.5 - 1
    model = transformers.ViTModel.from_pretrained(tiny.removeprefix("hf:"))
    expected = model(pixels, interpolate_pos_encoding=True).pooler_output.detach()
    assert not np.allclose(embed(tiny, [picture]), expected, atol=1e-5)
    assert np.allclose(embed(f"{tiny}@64px", [picture]), expected, atol=1e-5)


@pytest.mark.parametrize("name", ["hf:a/b@8px", "finetune:a/b@64px"])
def test_a_size_that_cannot_apply_is_refused(name, data):
    with pytest.raises(SettingsError, match="size"):
        alloop.Loop(data, name)


def test_one_photo_in_many_forms_has_one_vector(tiny, tmp_path):
    picture = noise(160, 120)
    exif = Image.Exif()
    exif[0x0112] = 6
    picture.save(tmp_path / "plain.png")
    picture.rotate(90, expand=True).save(tmp_path / "turned.png", exif=exif)
    picture.convert("CMYK").save(tmp_path / "print.jpg", quality=98)
    picture.convert("RGBA").save(tmp_path / "alpha.png")
    noise(2400, 1800).save(tmp_path / "huge.jpg", quality=98)
    picture.rotate(180).save(tmp_path / "other.png")
    names = ["plain.png", "turned.png", "print.jpg", "alpha.png", "huge.jpg", "other.png"]
    vectors = embed(f"{tiny}@64px", [tmp_path / name for name in names])
    distances = np.linalg.norm(vectors - vectors[0], axis=1)
    assert distances[:-1].max() < 0.3 * distances[-1]


def test_a_broken_file_is_named_every_time_and_the_others_are_embedded_once(
    tiny, folder, tmp_path, monkeypatch
):
    (tmp_path / "broken.png").write_bytes((folder / "red/0.png").read_bytes()[:60])
    files = [tmp_path / "broken.png", *sorted(folder.glob("*/*"))]
    sizes = []
    forward = loading.PooledModel.forward

    def counted(self, pixel_values, **others):
        sizes.append(len(pixel_values))
        return forward(self, pixel_values, **others)

    monkeypatch.setattr(loading.PooledModel, "forward", counted)
    for _ in range(2):
        with pytest.warns(alloop.AlloopWarning, match="broken.png"):
            assert embed(f"{tiny}@32px", files).shape == (17, 16)
    assert sizes == [16, 1, 1]


def test_files_are_decoded_side_by_side_and_come_in_order(folder, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    both = threading.Barrier(2, timeout=60)

    def prepare(image):
        both.wait()
        return {"width": image.width}

    pool = ImageInputs(sorted(folder.glob("red/*")))
    batches = pictures.prepared_batches(pool, pool.rows[::-1], 6, prepare, 32)
    widths = [[picture.arguments["width"] for picture in batch] for batch in batches]
    assert widths == [[97, 96, 95, 94, 93, 92], [91, 90]]
