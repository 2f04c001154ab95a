"""A small farm through a season: crops green up and ripen, and one field has a weak patch."""

from dataclasses import dataclass

import numpy as np
import shapely
from affine import Affine
from rasterio.features import shapes
from scipy import ndimage

from s2superf.simulate.ground import CROP, SOIL, STUBBLE, draw_ground, mottle

NAMES = ("Mill", "Long acre", "Brook", "Oak", "Top", "Church")
SMALLEST = 3000  # pixels of a field
YARD = 0.4, 0.55  # shares of the side, down and across


@dataclass(frozen=True)
class Farm:
    grounds: list[np.ndarray]  # per date, (4, row, column) at 2 m
    fields: dict[str, shapely.Geometry]  # in columns and rows of those pixels


def draw_farm(side: int, dates: int, seed: int) -> Farm:
    rng, ground = np.random.default_rng(seed), draw_ground(side, side, seed)
    row, column = np.indices((side, side))
    # Stretches of one parcel with no tree or house in them, nearest to the yard.
    open_land = ndimage.minimum_filter(ground.parcels, 3) == ndimage.maximum_filter(
        ground.parcels, 3
    )
    stretches, _ = ndimage.label(open_land & (ground.parcels > 0))
    large = 1 + np.flatnonzero(np.bincount(stretches.ravel())[1:] > SMALLEST)
    down, across = YARD[0] * side, YARD[1] * side
    distances = ndimage.mean(np.hypot(row - down, column - across), stretches, large)
    masks = [
        ndimage.binary_fill_holes(stretches == n)
        for n in large[np.argsort(distances)[: len(NAMES)]]
    ]

    texture, soil = 1 + 0.03 * mottle(rng, (side, side), 1), mottle(rng, (side, side), 18)
    grounds = [ground.reflectance.copy() for _ in range(dates)]
    for number, mask in enumerate(masks):
        depth = ndimage.distance_transform_edt(mask)
        middle = np.unravel_index(depth.argmax(), depth.shape)
        patch = 1 / (1 + np.exp(np.hypot(row - middle[0], column - middle[1]).clip(0, 30) - 10))
        vigour = 0.9 + (0.14 * np.tanh(2 * soil) - 0.15 if number == 1 else 0.015 * soil)
        for date, image in enumerate(grounds):
            season = date / (dates - 1)
            cover = vigour / (1 + np.exp(-9 * (season - 0.1 * (number % 3) - 0.05)))
            cover = cover * (1 - 0.5 * patch * (number == 0) * (season > 0.5))
            crop = np.multiply.outer(CROP, cover) + np.multiply.outer(SOIL, 1 - cover)
            colour = np.reshape(STUBBLE, (4, 1, 1)) if number == 3 and season == 1 else crop
            image[:, mask] = (colour * texture)[:, mask]
    outlines = (
        next(shapes(mask.astype(np.uint8), mask, transform=Affine.identity()))[0] for mask in masks
    )
    fields = [
        shapely.geometry.shape(outline).buffer(-4).buffer(3).simplify(2) for outline in outlines
    ]
    yard = shapely.Point(across, down).buffer(55, cap_style="square")
    yard -= shapely.union_all(fields).buffer(4)
    return Farm(grounds, dict(zip(NAMES, fields, strict=True)) | {"Yard": yard})
