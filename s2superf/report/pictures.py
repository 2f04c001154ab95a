"""Small pictures, as the bytes of their files."""

import base64
import io
from collections.abc import Sequence

import numpy as np
from PIL import Image


def picture(pixels: np.ndarray, kind: str) -> bytes:
    """uint8 (1 or 3, row, column)."""
    buffer = io.BytesIO()
    options = {"quality": 88, "subsampling": 0} if kind == "JPEG" else {"compress_level": 1}
    Image.fromarray(pixels[0] if len(pixels) == 1 else np.dstack(list(pixels))).save(
        buffer, kind, **options
    )
    return buffer.getvalue()


def data_url(pixels: np.ndarray, kind: str) -> str:
    return f"data:image/{kind.lower()};base64,{base64.b64encode(picture(pixels, kind)).decode()}"


def on_paper(rgb: np.ndarray) -> bytes:
    """A JPEG with no data in white."""
    return picture(np.where(rgb.any(0), rgb, np.uint8(255)), "JPEG")


def side_by_side(pictures: Sequence[np.ndarray]) -> bytes:
    """A JPEG with no data in grey, from uint8 (3, row, column) pictures of one height."""
    strip = np.concatenate(list(pictures), axis=2)
    return picture(np.where(strip.any(0), strip, np.uint8(200)), "JPEG")


def shaded(values: np.ndarray, stops: Sequence[tuple[float, str]]) -> np.ndarray:
    """uint8 (3, row, column), and 0 for NaN."""
    levels, colours = zip(
        *((level, list(bytes.fromhex(colour[1:]))) for level, colour in stops), strict=True
    )
    channels = [
        np.interp(np.nan_to_num(values), levels, channel) for channel in np.transpose(colours)
    ]
    return np.asarray(np.array(channels).clip(1).astype(np.uint8) * np.isfinite(values))
