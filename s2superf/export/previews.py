"""The small pictures of a result that the report shows."""

import io

import numpy as np
import shapely
from odc.geo.geobox import GeoBox
from PIL import Image
from scipy import ndimage

from s2superf.bands import SCALE
from s2superf.counts import Origin, true_colour
from s2superf.export.rasters import Block
from s2superf.export.stitch import Stitcher
from s2superf.export.styles import FILLED
from s2superf.products import MOST_DATES, MOST_UNCERTAINTY, RAMP


def previews(
    stitcher: Stitcher, window: GeoBox, outline: shapely.Geometry, uncertainty: bool
) -> dict[str, bytes]:
    """Image files by name."""
    block = Block(stitcher, window, outline)
    pictures = {
        "preview-after.jpg": picture(true_colour(block.layer("reflectance", True)), "JPEG"),
        "preview-before.png": picture(true_colour(block.layer("original", False)), "PNG"),
        "preview-dates.png": _shaded(block.layer("quality", False)[0] / MOST_DATES),
    }
    filled = block.layer("origin", True)[0] > Origin.OWN
    if filled.any():
        pictures["preview-filled.png"] = _outlined(filled)
    if uncertainty:
        middles = slice(stitcher.scale // 2, None, stitcher.scale)
        red = block.layer("uncertainty", True)[0, middles, middles]
        pictures["preview-uncertainty.png"] = _shaded(red * SCALE / MOST_UNCERTAINTY)
    return pictures


def timeline_strip(thumbnails: np.ndarray) -> bytes:
    """uint8 (date, 3, row, column), side by side in one image."""
    return picture(np.concatenate(list(thumbnails), axis=2), "JPEG")


def picture(rgb: np.ndarray, kind: str) -> bytes:
    """uint8 (3, row, column), with no data in grey."""
    buffer = io.BytesIO()
    pixels = np.where(rgb.any(0), rgb, np.uint8(200)).transpose(1, 2, 0)
    options = {"quality": 88, "subsampling": 0} if kind == "JPEG" else {"compress_level": 3}
    Image.fromarray(pixels).save(buffer, kind, **options)
    return buffer.getvalue()


def _outlined(mask: np.ndarray) -> bytes:
    """A line along the mask's edge, and sparse dots that tell its inside, on a clear ground."""
    width = 1 + max(mask.shape) // 400
    line = mask & ~ndimage.minimum_filter(mask, 2 * width + 1, mode="constant")
    rows, columns = (np.arange(n) % (12 * width) < width for n in mask.shape)
    line |= mask & np.outer(rows, columns)
    image, buffer = Image.fromarray(line.astype(np.uint8)), io.BytesIO()
    image.putpalette(bytes(3) + bytes.fromhex(FILLED[1:]))
    image.save(buffer, "PNG", transparency=0)
    return buffer.getvalue()


def _shaded(fraction: np.ndarray) -> bytes:
    stops = np.linspace(0, 1, len(RAMP))
    channels = np.transpose([list(bytes.fromhex(colour[1:])) for colour in RAMP])
    rgb = np.stack([np.interp(fraction, stops, channel) for channel in channels])
    return picture(rgb.astype(np.uint8) * (fraction > 0), "PNG")
