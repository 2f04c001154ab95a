"""The report's map sheets: a result's pixels, in pieces that a page can load from a plain folder.

A browser lets such a page neither fetch files nor read their pixels, but it may run scripts. So a
sheet is a script that hands over its pictures. Values are 8-bit codes, with 0 for none.
"""

import json
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from odc.geo.geobox import GeoBox

from s2superf.core.bands import SCALE
from s2superf.core.counts import Origin, from_signed
from s2superf.core.geometry import LONLAT, transformed
from s2superf.core.grid import Box
from s2superf.core.ndvi import ndvi
from s2superf.core.products import MOST_UNCERTAINTY, SHIFT_STEP
from s2superf.export.draft import Draft, Part
from s2superf.export.rasters import SLAB, Slab
from s2superf.report.pictures import data_url

FOLDER = "map"
DETAILS = f"{FOLDER}/details.js"
CELL = SLAB // 2  # 10 m pixels a side, of the finest sheets
SHRINK = 4  # from each level to the next: cells, slabs, and a whole part
PREVIEW = 900  # pixels a side, at most, of the pictures for print
STEPS = 254  # between the lowest code and the highest
NDVI_RANGE = (-1.0, 1.0)


class Sheets:
    """Gathered while a part's slabs are written. `save` takes a name and a file's content."""

    def __init__(self, draft: Draft, part: Part, save: Callable[[str, bytes], None]) -> None:
        self.draft, self.part, self.save = draft, part, save
        self.listed: list[dict[str, Any]] = []
        self.previews: dict[str, np.ndarray] = {}
        side = max(draft.grid.shape)
        self._levels = 1 + (side > CELL) + (side > 4 * SLAB)
        self._coarsest: dict[str, np.ndarray] = {}

    def add(self, slab: Slab) -> None:
        column, row = (
            round(n) for n in ~self.draft.grid.transform @ (slab.grid.transform @ (0, 0))
        )
        box, fine = Box(0, 0, *slab.grid.shape.yx).moved(row, column), self._fine_layers(slab)
        small, shift = self._small_layers(slab), self._shift(slab)
        for cell in (cell & box for cell in box.split(CELL, CELL)):
            layers = {name: one[:, *cell.within(box, slab.zoom)] for name, one in fine.items()}
            if layers["mask"].any():
                layers |= {name: one[:, *cell.within(box)] for name, one in small.items()}
                self._write(0, cell, layers, shift)
        if self._levels > 1:
            size = [max(1, n * slab.zoom // SHRINK) for n in box.shape]
            self._write(
                1, box, {name: _resized(one, size) for name, one in (fine | small).items()}, shift
            )
        if self._levels > 2:
            self._paste(self._coarsest, fine | small, box, self.part, slab.zoom / SHRINK**2)
        whole = Box(0, 0, *self.draft.grid.shape.yx)
        printed = {"image": fine["image"] * (fine["mask"] > 0), "ndvi": fine["ndvi"]}
        self._paste(self.previews, printed, box, whole, min(slab.zoom, PREVIEW / max(whole.shape)))

    def finish(self) -> None:
        if self._coarsest:
            self._write(2, self.part, self._coarsest, [0, 0])

    def _fine_layers(self, slab: Slab) -> dict[str, np.ndarray]:
        counts = slab.layer("reflectance", True)
        layers = {
            "image": _bled(self.draft.tone.colours(counts)),
            "mask": (counts[:1] > 0).astype(np.uint8),
            "ndvi": _coded(slab.ndvi, *NDVI_RANGE),
        }
        for name, limits in self.draft.ranges.items():
            layers[name] = _coded(self.draft.rasters[name].convert(counts), *limits)
        return layers

    def _small_layers(self, slab: Slab) -> dict[str, np.ndarray]:
        seen, original = slab.layer("origin", False)[:1], slab.layer("original", False)
        layers = {
            "before": self.draft.tone.colours(original),
            "before:ndvi": _coded(ndvi(original), *NDVI_RANGE),
            "dates": np.where(
                seen > 0, 1 + slab.layer("quality", False)[:1].clip(0, STEPS), 0
            ).astype(np.uint8),
            "filled": (seen > Origin.OWN).astype(np.uint8),
        }
        for name, limits in self.draft.ranges.items():
            layers[f"before:{name}"] = _coded(self.draft.rasters[name].convert(original), *limits)
        if "uncertainty" in self.draft.bands:
            red = slab.layer("red_nir_uncertainty", False)[:1]
            layers["uncertainty"] = _coded(
                np.where(red > 0, red * SCALE, np.nan), 0, 2 * MOST_UNCERTAINTY
            )
        return layers

    def _shift(self, slab: Slab) -> list[float]:
        """Rows and columns by which the date's own pixels lie off, for the swipe to undo."""
        shifts = slab.layer("shift", False)
        known = from_signed(shifts[:, shifts[0] > 0])
        metres = self.draft.metres * slab.zoom
        return (known.mean(1) * SHIFT_STEP / metres).round(3).tolist() if known.size else [0, 0]

    def _write(
        self, level: int, box: Box, layers: dict[str, np.ndarray], shift: list[float]
    ) -> None:
        name, grid = f"{FOLDER}/{level}-{box.top}-{box.left}.js", self.draft.grid_of(box)
        pictures = {
            key: data_url(one, "JPEG" if key == "image" else "PNG") for key, one in layers.items()
        }
        self.save(name, script(f"{self.draft.id}/{name}", pictures))
        off = [shift[0] / grid.height, shift[1] / grid.width]
        self.listed.append(
            {"file": name, "level": level, "corners": corners_of(grid), "shift": off}
        )

    @staticmethod
    def _paste(
        images: dict[str, np.ndarray],
        layers: dict[str, np.ndarray],
        box: Box,
        whole: Box,
        zoom: float,
    ) -> None:
        top, left, bottom, right = (round(zoom * n) for n in box.moved(-whole.top, -whole.left))
        for name, layer in layers.items():
            shape = (len(layer), *(max(1, round(zoom * n)) for n in whole.shape))
            image = images.setdefault(name, np.zeros(shape, np.uint8))
            if bottom > top and right > left:
                image[:, top:bottom, left:right] = _resized(layer, [bottom - top, right - left])


def corners_of(grid: GeoBox) -> list[list[float]]:
    """The latitude and longitude of its upper left, upper right and lower left."""
    corners = [grid.transform @ at for at in ((0, 0), (grid.width, 0), (0, grid.height))]
    return list(transformed(np.array(corners), str(grid.crs), LONLAT)[:, ::-1].round(8).tolist())


def content_of(script: bytes) -> Any:
    return json.loads(b"[%s]" % script.removeprefix(b"arrived(").removesuffix(b")"))[1]


def script(name: str, content: Any) -> bytes:
    return f"arrived({json.dumps(name)},{json.dumps(content, default=str)})".encode()


def _coded(values: np.ndarray, low: float, high: float) -> np.ndarray:
    codes = np.rint((values - low) * np.float32(STEPS / (high - low))).clip(0, STEPS) + 1
    return np.nan_to_num(codes).astype(np.uint8)


def uncoded(codes: np.ndarray, low: float, high: float) -> np.ndarray:
    return np.where(codes > 0, low + (codes - 1.0) * (high - low) / STEPS, np.nan)


def _resized(layer: np.ndarray, shape: list[int]) -> np.ndarray:
    """Colours are averaged, and codes picked."""
    method = cv2.INTER_AREA if len(layer) == 3 else cv2.INTER_NEAREST_EXACT
    return np.array([cv2.resize(band, shape[::-1], interpolation=method) for band in layer])


def _bled(rgb: np.ndarray) -> np.ndarray:
    """With its colours carried past its outline, where a JPEG's black would ring back in."""
    if rgb[0].all():
        return rgb
    grown = np.array([cv2.dilate(band, np.ones((9, 9), np.uint8)) for band in rgb])
    return np.where(rgb[0] > 0, rgb, grown)
