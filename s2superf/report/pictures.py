"""Small pictures, as the bytes of their files."""

import base64
from collections.abc import Sequence

import cv2
import numpy as np

OPTIONS = {
    "JPEG": [
        *(cv2.IMWRITE_JPEG_QUALITY, 88),
        *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
    ],
    "PNG": [],  # the quickest
}


def picture(pixels: np.ndarray, kind: str) -> bytes:
    """uint8 (1 or 3, row, column)."""
    interleaved = cv2.merge(list(np.ascontiguousarray(pixels[::-1])))
    return cv2.imencode(f".{kind}", interleaved, OPTIONS[kind])[1].tobytes()


def data_url(pixels: np.ndarray, kind: str) -> str:
    return f"data:image/{kind.lower()};base64,{base64.b64encode(picture(pixels, kind)).decode()}"


def on_paper(rgb: np.ndarray) -> bytes:
    """A JPEG with no data in white."""
    return picture(np.where(rgb.any(0), rgb, np.uint8(255)), "JPEG")


def cut_out(rgb: np.ndarray) -> bytes:
    """A WebP in which no data is transparent."""
    planes = np.dstack([*rgb[::-1], rgb.all(0) * np.uint8(255)])
    return cv2.imencode(".webp", planes, [cv2.IMWRITE_WEBP_QUALITY, 92])[1].tobytes()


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
