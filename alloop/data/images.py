"""Pictures of any size and mode, decoded when first needed."""

import io
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import ExifTags, Image, ImageOps

from alloop.data import depth
from alloop.data.inputs import Inputs, digest
from alloop.data.notes import Aside
from alloop.data.pixel_cache import MOST_BYTES, PixelCache
from alloop.errors import DataError, cause, warn
from alloop.numerics import spaced_rows

MAX_PIXELS = 170_000_000
ON_ITS_SIDE = (5, 6, 7, 8)  # the EXIF orientations that swap height and width
_SIDE = 32  # pictures that are large, or differ in size, reach a network at this size
_LARGEST_KEPT_SIDE = 64
_SAMPLE = 32  # pictures that tell a set's size and depth
_STANDS_IN = "alloop stand-in"
_ENDINGS = {"JPEG": b"\xff\xd9", "PNG": b"IEND\xaeB`\x82"}

_HEIC_BRANDS = (b"ftyphei", b"ftyphev", b"ftypmif", b"ftypmsf")
_HEIC_ADVICE = (
    "It is a HEIC photo: convert it to JPEG, or in Python install pillow-heif and call "
    "pillow_heif.register_heif_opener() first."
)

Picture = Image.Image | np.ndarray  # an array (height, width) or (height, width, 3) where 8 bits are too few
ImageSource = Path | bytes | Image.Image
Shape = tuple[int, int, int]  # channels, height, width


def open_image(source: ImageSource, least: int | None = None) -> Picture:
    """Upright, and grey or RGB. JPEG decodes faster when only `least` pixels a side are needed."""
    try:
        if isinstance(source, Image.Image):
            return _grey_or_rgb(source)
        return _decode(source, least)
    except Exception as error:  # decoders raise many kinds of error on damaged files
        name = source if isinstance(source, Path) else "an image"
        if _is_heic(source):
            raise DataError(f"Cannot read {name}. {_HEIC_ADVICE}") from error
        raise DataError(f"Cannot read {name} ({cause(error)}).") from error


def _is_heic(source: ImageSource) -> bool:
    """By content too, since such photos are often named .jpg."""
    if isinstance(source, bytes):
        return source[4:11] in _HEIC_BRANDS
    if isinstance(source, Path):
        with suppress(OSError), source.open("rb") as file:
            return _is_heic(file.read(11)) or source.suffix.lower() in (".heic", ".heif")
    return False


def _open(source: Path | bytes) -> Image.Image:
    if isinstance(source, bytes):
        return Image.open(io.BytesIO(source))
    return Image.open(source)


def _decode(source: Path | bytes, least: int | None) -> Picture:
    with _open(source) as image:
        if image.width * image.height > MAX_PIXELS:
            raise ValueError(f"it has more than {MAX_PIXELS:,} pixels")
        if depth.is_deep_colour(image):
            return _deep_colour(image, source)
        if least:
            image.draft(None, (least, least))
        return _grey_or_rgb(ImageOps.exif_transpose(image))


def _deep_colour(image: Image.Image, source: Path | bytes) -> np.ndarray:
    upper = np.asarray(ImageOps.exif_transpose(image), np.uint16)
    with _open(source) as again:
        depth.decode_lower_bytes(again)
        lower = np.asarray(ImageOps.exif_transpose(again), np.uint16)
    return (upper << 8 | lower)[..., :3]


def _is_deep(source: ImageSource) -> bool:
    if isinstance(source, Image.Image):
        return source.mode.startswith(("I", "F"))
    try:
        with _open(source) as image:
            return depth.is_deep(image)
    except Exception:  # decoding will name the damage
        return False


def _size(source: ImageSource) -> tuple[int, int]:
    if isinstance(source, Image.Image):
        return source.size
    try:
        with _open(source) as image:
            return image.size
    except Exception:  # decoding will name the damage
        return _SIDE, _SIDE


def orientation(source: ImageSource) -> int:
    """The EXIF tag by which a file is turned or mirrored to be shown. With 1, it is not."""
    if isinstance(source, Image.Image):
        return 1
    with suppress(Exception), _open(source) as image:  # decoding will name any damage
        # A PNG would be decoded for an orientation that its header lacks.
        if image.format != "PNG" or "exif" in image.info:
            return image.getexif().get(ExifTags.Base.Orientation) or 1
    return 1


def _grey_or_rgb(image: Image.Image) -> Picture:
    if image.mode.startswith(("I", "F")):  # plain conversion would clip 16-bit grey to white
        return np.asarray(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode in ("1", "L"):
        return image.convert("L")
    return image.convert("RGB")


def check_image(path: Path) -> None:
    """Refuse a file that is no image or is cut short. A whole JPEG or PNG is not decoded for that."""
    if not _looks_whole(path):
        open_image(path, least=8)


def _looks_whole(path: Path) -> bool:
    try:
        with path.open("rb") as file, Image.open(file) as image:
            ending = _ENDINGS[str(image.format)]
            file.seek(-len(ending), os.SEEK_END)
            return file.read() == ending and image.width * image.height <= MAX_PIXELS
    except Exception:  # another format, or damage that decoding will name
        return False


def readable_image(source: ImageSource, least: int | None = None) -> Picture:
    """Damage inside a file shows only now. The pool is fixed by then, so a grey picture stands in."""
    try:
        return open_image(source, least)
    except DataError as error:
        if isinstance(source, Path) and not source.exists():
            raise
        warn(f"{error} A grey picture takes its place; skip it if it is asked.")
        grey = Image.new("L", (_SIDE, _SIDE), 128)
        grey.info[_STANDS_IN] = True
        return grey


def is_stand_in(image: Image.Image) -> bool:
    """Whether it takes the place of a picture that could not be read."""
    return _STANDS_IN in image.info


class ImageInputs(Inputs):
    """Pictures that reach a model as floats in [0, 1], all in one `shape`."""

    kind = "image"

    def __init__(self, sources: Sequence[ImageSource], shape: Shape | None = None) -> None:
        self.sources = sources
        self._given_shape = shape
        self._scales_each_alone = False
        self._former_hashes: dict[int, int] = {}

    def __len__(self) -> int:
        return len(self.sources)

    def _sampled_rows(self) -> list[int]:
        return np.unique(spaced_rows(len(self), _SAMPLE)).tolist()

    @cached_property
    def shape(self) -> Shape:
        """The size of a batch's pictures: their own if a sample is small and alike."""
        if self._given_shape:
            return self._given_shape
        sample = [self.visible(row, least=2 * _LARGEST_KEPT_SIDE) for row in self._sampled_rows()]
        channels = 3
        if all(image.mode == "L" for image in sample):
            channels = 1
        width, height = sample[0].size
        alike = all(image.size == (width, height) for image in sample)
        if alike and max(width, height) <= _LARGEST_KEPT_SIDE:
            return channels, height, width
        return channels, _SIDE, _SIDE

    @cached_property
    def typical_side(self) -> int:
        """The median of a sample's shorter sides, in pixels. Only headers are read."""
        return int(np.median([min(_size(self.sources[row])) for row in self._sampled_rows()]))

    def upright_size(self, row: int) -> tuple[int, int]:
        """The height and width of a picture as it is shown. Only its header is read."""
        width, height = _size(self.sources[row])
        if orientation(self.sources[row]) in ON_ITS_SIDE:
            return width, height
        return height, width

    @cached_property
    def scale(self) -> depth.Scale | None:
        """Black and white in pictures of more than 8 bits. None if a sample has no such picture."""
        if any(_is_deep(self.sources[row]) for row in self._sampled_rows()):
            return self._measured_scale
        return None

    @cached_property
    def _measured_scale(self) -> depth.Scale:
        sources = (self.sources[row] for row in range(len(self)))
        pictures = (readable_image(source) for source in sources if _is_deep(source))
        return depth.common_scale(picture for picture in pictures if isinstance(picture, np.ndarray))

    @property
    def notes(self) -> Sequence[str]:
        if self.scale is None:
            return self.guesses
        black, white = self.scale
        note = (
            f"Pictures with a bit depth over 8 share one scale, from {black:g} (black) to {white:g} (white). "
            "For another, convert them to 8 bits."
        )
        return [*self.guesses, Aside(note)]

    def fitted(self) -> dict[str, Any]:
        """What a model keeps of these pictures, as JSON, to see others alike."""
        return {"shape": self.shape, "scale": self.scale}

    def as_fitted(self, state: Mapping[str, Any]) -> "ImageInputs":
        """The same pictures in the shape and on the scale of those that gave `state`."""
        alike = ImageInputs(self.sources, tuple(state.get("shape", ())) or self._given_shape)
        alike._scales_each_alone = "scale" not in state
        if state.get("scale"):
            alike.scale = tuple(state["scale"])
        return alike

    def _shares(self, values: np.ndarray) -> np.ndarray:
        """A deep picture from 0 to 1."""
        if self._scales_each_alone:
            return depth.scaled(values, depth.own_scale(values))
        black, white = self.scale or self._measured_scale
        if np.mean((values < black) | (values > white)) > 0.01:
            warn(
                f"Some pictures have values beyond the pool's scale of {black:g} to {white:g}, "
                "which count as black or white. Check that they have the pool's bit depth."
            )
        return depth.scaled(values, (black, white))

    def visible(self, row: int, least: int | None = None) -> Image.Image:
        """A picture in 8 bits. With `least`, a large one may be reduced to no fewer pixels a side."""
        picture = readable_image(self.sources[row], least)
        if isinstance(picture, Image.Image):
            return picture
        return Image.fromarray((255 * self._shares(picture)).round().astype(np.uint8))

    @cached_property
    def _cache(self) -> PixelCache:
        as_floats = 4 * len(self) * math.prod(self.shape)
        return PixelCache(min(as_floats, MOST_BYTES))

    def _pixels(self, row: int) -> np.ndarray:
        """(channels, height, width) from 0 to 255: bytes, or floats for a deep picture."""
        kept = self._cache.get(row)
        if kept is not None:
            return kept
        channels, height, width = self.shape
        picture = readable_image(self.sources[row], least=2 * max(height, width))
        if isinstance(picture, Image.Image):
            image = picture.convert("L" if channels == 1 else "RGB").resize((width, height))
            pixels = np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)
        else:
            pixels = 255 * _resized(self._shares(picture), self.shape)
        self._cache.put(row, pixels)
        return pixels

    def take(self, rows: np.ndarray) -> torch.Tensor:
        pixels = np.stack([self._pixels(int(row)) for row in rows])
        return torch.from_numpy(pixels).contiguous() / 255

    def item(self, row: int) -> Image.Image:
        return self.visible(row)

    def _contents(self) -> Iterator[Any]:
        for row in range(len(self)):
            source = self.sources[row]
            if isinstance(source, Path):
                yield source.read_bytes()
            elif isinstance(source, bytes):
                yield source
            elif source.mode in ("P", "PA"):  # its own bytes are only positions in its palette
                self._former_hashes[row] = digest(source.tobytes())
                yield _grey_or_rgb(source).tobytes()
            else:
                yield source.tobytes()

    def former_digests(self) -> np.ndarray:
        digests = self.digests.copy()
        for row, former in self._former_hashes.items():
            digests[row] = former
        return digests


def _resized(shares: np.ndarray, shape: Shape) -> np.ndarray:
    """Floats (height, width) or (height, width, 3) in this shape."""
    channels, height, width = shape
    planes = np.atleast_3d(shares).transpose(2, 0, 1)
    if len(planes) > channels:
        planes = planes.mean(0, keepdims=True)
    resized = np.stack([np.asarray(Image.fromarray(plane).resize((width, height))) for plane in planes])
    return np.broadcast_to(resized, shape).clip(0, 1)


class ImageColumn(Sequence[ImageSource]):
    """The field `key` of a dataset's rows, or with None the rows themselves, fetched on demand."""

    def __init__(self, dataset: Any, key: str | int | None) -> None:
        self._dataset = dataset
        self._key = key

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, row: Any) -> Any:
        value = self._dataset[row]
        if self._key is not None:
            value = value[self._key]
        if isinstance(value, dict):  # Hugging Face's undecoded form
            return value["bytes"] or Path(value["path"])
        return value
