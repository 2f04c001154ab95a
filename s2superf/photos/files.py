"""Photos to and from linear light."""

import io
import warnings
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pillow_heif
from PIL import Image, ImageOps

from s2superf.core.errors import UsageError

FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".tif": "TIFF", ".tiff": "TIFF"}
READ_ONLY = {".heic": "HEIF", ".heif": "HEIF", ".hif": "HEIF"}
RAW = (".dng", ".cr2", ".cr3", ".nef", ".nrw", ".arw", ".raf", ".orf", ".rw2", ".pef", ".srw")
SUBFILE_TYPE, DNG_VERSION = 254, 50706  # TIFF tags; the first one's lowest bit marks a thumbnail
CLIPPED = 0.98  # of white; JPEG rings a little below it
MAX_PHOTOS = 100
MAX_INPUT_PIXELS = 600_000_000  # of all photos together
MAX_OUTPUT_PIXELS = 400_000_000
SMALLEST = 16  # pixels a side


@dataclass(frozen=True)
class Photo:
    name: str
    pixels: np.ndarray  # (row, column, red green blue), upright, uint8 or uint16 under sRGB's curve
    profile: bytes | None  # ICC


def read_photos(paths: list[Path], scale: int) -> list[Photo]:
    """A folder stands for the photos in it."""
    pillow_heif.register_heif_opener()
    files = [file for path in paths for file in (_photos_in(path) if path.is_dir() else [path])]
    if not 2 <= len(files) <= MAX_PHOTOS:
        raise UsageError(f"a burst takes 2 to {MAX_PHOTOS} photos, and these are {len(files)}")
    headers = list(map(_header, files))
    if sum(pixels for pixels, _ in headers) > MAX_INPUT_PIXELS:
        raise UsageError(
            f"the photos are over the limit of {MAX_INPUT_PIXELS // 10**6} megapixels "
            "together; use fewer"
        )
    if headers[0][0] * scale**2 > MAX_OUTPUT_PIXELS:
        raise UsageError(
            f"the result would be over the limit of {MAX_OUTPUT_PIXELS // 10**6} megapixels; "
            "lower --scale"
        )
    photos = [
        Photo(file.name, _decoded(file), profile)
        for file, (_, profile) in zip(files, headers, strict=True)
    ]
    for photo in photos:
        rows, columns = photo.pixels.shape[:2]
        if sorted((rows, columns)) != sorted(photos[0].pixels.shape[:2]):
            raise UsageError(
                f"{photo.name} is {columns} x {rows}, unlike {photos[0].name}; "
                "use photos of one burst"
            )
        if min(rows, columns) < SMALLEST:
            raise UsageError(f"{photo.name} is under {SMALLEST} pixels a side; use larger photos")
    return photos


def _photos_in(folder: Path) -> list[Path]:
    """Cameras save each shot in two formats, of which one is taken. Raw files come last."""
    files = sorted(file for file in folder.iterdir() if not file.name.startswith("."))
    readable = [file for file in files if file.suffix.lower() in FORMATS | READ_ONLY]
    stems = {file.stem for file in readable if file.suffix.lower() in READ_ONLY}
    once = [f for f in readable if f.suffix.lower() in READ_ONLY or f.stem not in stems]
    return once or [file for file in files if file.suffix.lower() in RAW]


def _header(file: Path) -> tuple[int, bytes | None]:
    """Its number of pixels, and its profile."""
    raw = UsageError(
        f"{file.name} is a raw file, of which only the thumbnail could be read; "
        "develop the photos alike, as 16-bit TIFFs"
    )
    if file.suffix.lower() in RAW:
        raise raw
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(file, formats=list({*(FORMATS | READ_ONLY).values()})) as image,
        ):
            tags = getattr(image, "tag_v2", {})
            if DNG_VERSION in tags or tags.get(SUBFILE_TYPE, 0) % 2:
                raise raw
            in_colour = image.mode.startswith("RGB")
            return image.width * image.height, image.info.get("icc_profile") if in_colour else None
    except Image.DecompressionBombError:
        raise UsageError(f"{file.name} has too many pixels to be a photo") from None
    except (OSError, ValueError) as error:
        reason = (
            getattr(error, "strerror", None) or "it is no JPEG, HEIC, PNG or TIFF of 8 or 16 bits"
        )
        raise UsageError(f"cannot read the photo {file} ({reason})") from None


def _decoded(file: Path) -> np.ndarray:
    """Pillow notices a file that was cut short, but only OpenCV keeps 16 bits of colour."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(file) as image:
            upright = ImageOps.exif_transpose(image)
            if image.format in ("JPEG", "MPO", "HEIF"):
                return np.asarray(upright.convert("RGB"))
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise UsageError(f"cannot read the photo {file} ({error})") from None
    pixels = cv2.imdecode(np.fromfile(file, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH)
    if pixels is None or pixels.dtype not in (np.uint8, np.uint16):
        raise UsageError(f"cannot read the photo {file} (it does not have 8 or 16 bits)")
    return pixels


def clipped(pixels: np.ndarray) -> np.ndarray:
    """(row, column): where a colour may have been brighter than the file can say."""
    return np.asarray((pixels >= CLIPPED * np.iinfo(pixels.dtype).max).any(-1))


def to_linear(pixels: np.ndarray) -> np.ndarray:
    return _linear_table(np.iinfo(pixels.dtype).max)[pixels]


@cache
def _linear_table(white: int) -> np.ndarray:
    encoded = np.linspace(0, 1, white + 1)
    return np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4).astype(
        np.float32
    )


def from_linear(light: np.ndarray) -> np.ndarray:
    """From 0 to 1, under sRGB's curve."""
    light = light.clip(0, 1)
    return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def encoded(photo: Photo, suffix: str) -> bytes:
    """Sixteen bits stay in PNG and TIFF, but then without the profile."""
    kind, pixels = FORMATS[suffix.lower()], photo.pixels
    if pixels.dtype == np.uint16 and kind != "JPEG":
        return cv2.imencode(suffix, pixels[..., ::-1])[1].tobytes()
    if pixels.dtype == np.uint16:
        pixels = ((pixels.astype(np.uint32) + 128) // 257).astype(np.uint8)
    options = {"JPEG": {"quality": 95, "subsampling": 0}, "PNG": {"compress_level": 3}}.get(
        kind, {}
    )
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, kind, icc_profile=photo.profile, **options)
    return buffer.getvalue()
