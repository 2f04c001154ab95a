"""Landscapes at random: districts of farms, towns, woods and mere shapes, and wild ground."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from s2superf.train import colours, plots
from s2superf.train.chance import between, fractal, sometimes
from s2superf.train.colours import grass, grey, roof, varied
from s2superf.train.sketch import Material, Sketch, heading, rectangle

Use = Callable[[Sketch, np.ndarray], None]  # draws on a district


def draw_land(rng: Generator, side: int) -> Sketch:
    """`side` is in metres."""
    return _landscape(Sketch(rng, side), USES)


def draw_plain_land(rng: Generator, side: int) -> Sketch:
    """Nearly all fields, with little or no texture."""
    sketch = _landscape(Sketch(rng, side), PLAIN_USES)
    grain, mottle = rng.uniform(0, 0.3), rng.uniform(0, 1)
    sketch.materials = [
        replace(one, grain=grain * one.grain, mottle=mottle * one.mottle)
        for one in sketch.materials
    ]
    return sketch


def _landscape(sketch: Sketch, usual: dict[Use, float]) -> Sketch:
    rng, side, uses = sketch.rng, sketch.side, list(usual)
    shares = rng.dirichlet(list(usual.values()))
    # Larger than the sketch and turned, so that no border prefers the grid's directions.
    whole = rectangle(np.full(2, side / 2), 1.5 * side, 1.5 * side, rng.uniform(0, np.pi))
    frame = rectangle(np.full(2, side / 2), side + 40, side + 40, 0)
    for district in plots.divided(rng, whole.astype(float), between(rng, 6e4, 8e5), 0.3):
        if not cv2.intersectConvexConvex(frame, district.astype(np.float32))[0]:
            continue
        uses[rng.choice(len(uses), p=shares)](sketch, district)
        _border(sketch, district, roads=0.5, hedges=0.15)
    for _ in range(rng.poisson(0.6)):
        _wild_ground(sketch)
    for _ in range(rng.poisson(side / 700)):
        _winding_way(sketch)
    if rng.random() < 0.2:
        _water(sketch)
    sketch.grow_trees()
    if rng.random() < 0.3:
        sketch.bend(between(rng, 2, 15))
    return sketch


def _field(rng: Generator, roughness: float) -> Material:
    grain, mottle = roughness * between(rng, 0.005, 0.05), roughness * between(rng, 0.02, 0.1)
    return Material(varied(rng, colours.SOIL), grain, mottle, between(rng, 0.03, 0.12), 1)


def _paving(rng: Generator) -> Material:
    return Material(grey(rng, 0.05, 0.3), between(rng, 0.02, 0.15), sealed=True)


def _foliage(rng: Generator) -> np.ndarray:
    bare = sometimes(rng, rng.uniform(), 0.3)
    return varied(rng, colours.WOOD + bare * (0.6 * colours.SOIL - colours.WOOD), 0.2)


def _farms(sketch: Sketch, district: np.ndarray) -> None:
    rng = sketch.rng
    size, skew, strips = between(rng, 3e3, 6e4), between(rng, 0.01, 0.15), rng.choice([1, 1, 2, 6])
    parcels = plots.divided(rng, district, size, skew, strips)
    roughness, ploughed = between(rng, 0.3, 2), rng.random() < 0.5
    for parcel in parcels:
        field, kind = _field(rng, roughness), rng.random()
        sketch.fill(parcel, sketch.label(field))
        if kind < 0.12 and ploughed:  # tramlines, beds or vines
            apart = between(rng, 3, 30)
            row = replace(field, colour=varied(rng, field.colour, 0.15), growth=rng.uniform(0.5, 1))
            label, width = sketch.label(row), min(apart / 2, between(rng, 1, 6))
            for ends in plots.stripes(parcel, apart):
                sketch.path(ends, width, label)
        elif kind < 0.2 and ploughed:  # an orchard
            apart = between(rng, 4, 14)
            trees = plots.in_rows(parcel, apart * rng.uniform(0.5, 1), apart, 4)
            sketch.plant(trees, apart * rng.uniform(0.25, 0.5), _foliage(rng))
        elif kind > 0.97:  # a pivot, with a sector of another crop
            radii = np.full(2, 0.45 * plots.area(parcel) ** 0.5)
            for arc in (360, rng.uniform(0, 200)):
                sketch.oval(parcel.mean(0), radii, sketch.label(_field(rng, roughness)), arc)
        elif kind > 0.92 and plots.area(parcel) < 2e4:
            (_suburb if kind > 0.945 else _wood)(sketch, parcel)
    tracks, hedges = rng.uniform(0, 0.3), sometimes(rng, rng.uniform(0, 0.3), 0.7)
    for parcel in parcels:
        _border(sketch, parcel, tracks, hedges, widest=6)
    sketch.plant(plots.scattered(rng, district, between(rng, 5e3, 2e5)), 4.5, _foliage(rng))


def _border(
    sketch: Sketch, plot: np.ndarray, roads: float, hedges: float, widest: float = 14
) -> None:
    """`roads` and `hedges` are each side's chances of one."""
    rng = sketch.rng
    for ends in plots.sides(plot):
        kind, (x, y) = rng.random(), ends[1] - ends[0]
        length, angle = np.hypot(x, y), np.arctan2(y, x)
        if kind < roads:
            track = Material(
                1.2 * varied(rng, colours.SOIL), flicker=0.1, growth=rng.uniform(0, 0.6)
            )
            surface = (_paving(rng), track, Material(grass(rng), flicker=0.1, growth=0.5))
            label = sketch.label(surface[rng.choice(3, p=[0.5, 0.35, 0.15])])
            sketch.fill(rectangle(ends.mean(0), length, rng.uniform(1, widest), angle), label)
        elif kind < roads + hedges / 2:  # clipped, or a closed row of trees
            label = sketch.label(Material(_foliage(rng), between(rng, 0.02, 0.25)))
            hedge = rectangle(ends.mean(0), length, between(rng, 2, 14), angle)
            sketch.fill(hedge, label, between(rng, 1.5, 10))
        elif kind < roads + hedges:
            radius = between(rng, 2, 7)
            trunks = np.linspace(ends[0], ends[1], int(length / radius / between(rng, 0.6, 3)) + 1)
            sketch.plant(trunks + rng.normal(0, radius / 4, trunks.shape), radius, _foliage(rng))


def _building(
    sketch: Sketch, centre: np.ndarray, length: float, width: float, angle: float
) -> None:
    rng = sketch.rng
    height, glints = between(rng, 3, 6 + width / 2), rng.random() < 0.04
    top = Material(roof(rng), between(rng, 0.02, 0.15), 0.03, 0.35 if glints else 0.05, sealed=True)
    sketch.fill(rectangle(centre, length, width, angle), sketch.label(top), height)
    kind = rng.random()
    if kind < 0.4:  # the other slope of its roof
        slope = sketch.label(replace(top, colour=top.colour * rng.uniform(0.55, 1)))
        aside = centre + heading(angle + np.pi / 2) * width / 4
        sketch.fill(rectangle(aside, length, width / 2, angle), slope, height)
    elif kind < 0.7:  # a wing
        aside = centre + heading(angle) * length / 3 + heading(angle + np.pi / 2) * width / 2
        wing = rectangle(aside, length / 3, width, angle)
        sketch.fill(wing, len(sketch.materials) - 1, 0.8 * height)


def _clutter(sketch: Sketch, district: np.ndarray) -> None:
    rng = sketch.rng
    things = [varied(rng, colours.WOOD) if n % 2 else grey(rng, 0.03, 0.35) for n in range(16)]
    labels = [sketch.label(Material(colour)) for colour in things]
    sketch.litter(plots.scattered(rng, district, between(rng, 15, 400)), labels)


def _suburb(sketch: Sketch, district: np.ndarray) -> None:
    rng = sketch.rng
    lot, built, lawn = between(rng, 11, 45), rng.uniform(0.5, 1), grass(rng)
    house, street = min(0.8 * lot, rng.uniform(9, 20)), sketch.label(_paving(rng))
    gardens = [sketch.label(Material(varied(rng, lawn), 0.15, 0.1, growth=0.2)) for _ in range(8)]
    gardens += [sketch.label(_paving(rng)) for _ in range(1 + int(80 / lot * rng.random()))]
    blocks = plots.divided(rng, district, 18 * lot**2, between(rng, 0.01, 0.3), 2)
    for block in blocks:
        sketch.fill(block, gardens[0])
        angle, depth = plots.bearing(block), lot * rng.uniform(1.1, 2)
        for centre in plots.in_rows(block, lot, depth, 0.5 * house + 3):
            garden, drive = rng.integers(len(gardens), size=2)
            sketch.fill(rectangle(centre, lot, depth, angle), gardens[garden])
            if rng.random() < built:
                aside = centre + rng.normal(0, house / 2, 2)
                sketch.fill(
                    rectangle(aside, rng.uniform(2, 6), house, angle), gardens[-1 - drive // 4]
                )
                length, width = house * rng.uniform([0.8, 0.5], [1.4, 0.9])
                turn = angle + rng.normal(0, 0.04) + np.pi / 2 * rng.integers(2)
                _building(sketch, centre + rng.normal(0, lot / 14, 2), length, width, turn)
    width = rng.uniform(5, 13)
    for block in blocks:
        sketch.path(np.concatenate([block, block[:1]]), width, street)
    _clutter(sketch, district)
    trees = plots.scattered(rng, district, between(rng, 70, 1200))
    sketch.plant(trees, between(rng, 2.5, 6), _foliage(rng))


def _works(sketch: Sketch, district: np.ndarray) -> None:
    """Halls, city blocks and car parks."""
    rng = sketch.rng
    blocks = plots.divided(rng, district, between(rng, 2e3, 2e4), between(rng, 0.01, 0.2))
    cars = [sketch.label(Material(roof(rng), flicker=0.5, sealed=True)) for _ in range(40)]
    for block in blocks:
        ground = _paving(rng) if rng.random() < 0.75 else Material(grass(rng), 0.12, 0.1)
        sketch.fill(block, sketch.label(ground))
        angle, size = plots.bearing(block), plots.area(block) ** 0.5
        if rng.random() < 0.4:
            long = rng.choice([4.0, 4.0, 12.0])
            for place in plots.in_rows(block, 3, long * rng.uniform(2, 4), 4):
                if rng.random() < 0.6:
                    sketch.fill(rectangle(place, 1.5, long, angle), cars[rng.integers(len(cars))])
        for centre in plots.scattered(rng, block, between(rng, 600, 6000)):
            length, width = (between(rng, 8, 9 + share * size) for share in (0.9, 0.5))
            _building(sketch, centre, length, width, angle + np.pi / 2 * rng.integers(2))
    for block in blocks:
        _border(sketch, block, roads=0.6, hedges=0.1)
    _clutter(sketch, district)
    sketch.plant(plots.scattered(rng, district, between(rng, 150, 3000)), 4, _foliage(rng))


def _wood(sketch: Sketch, district: np.ndarray) -> None:
    rng = sketch.rng
    foliage, radius = _foliage(rng), between(rng, 1.5, 7)
    floor = foliage * 0.7 if rng.random() < 0.6 else grass(rng)
    sketch.fill(district, sketch.label(Material(floor, between(rng, 0.08, 0.35), 0.12, growth=0.1)))
    for stand in plots.divided(rng, district, between(rng, 2e4, 4e5), 0.5):
        trees = plots.scattered(rng, stand, radius**2 * between(rng, 1.2, 10))
        sketch.plant(trees, radius, varied(rng, foliage, 0.12, 0.05))


def _shapes(sketch: Sketch, district: np.ndarray) -> None:
    """Ovals, bars and triangles of all sizes that hide each other, as things in any picture do."""
    rng = sketch.rng
    mean, boldness, grain = colours.anything(rng), rng.uniform(0.25, 1), between(rng, 0.03, 0.25)
    paints = [
        sketch.label(Material(mean + boldness * (colours.anything(rng) - mean), grain, 0.08))
        for _ in range(60)
    ]
    sketch.fill(district, paints[0])
    smallest, aligned = between(rng, 1.2, 5), rng.random() < 0.4
    angle = plots.bearing(district)
    for centre in plots.scattered(rng, district, smallest**2 * between(rng, 15, 150) + 25):
        size, kind, slim = min(smallest / rng.random() ** 0.5, 60), rng.random(), rng.uniform(1, 2)
        paint = paints[rng.integers(len(paints))]
        turn = angle + np.pi / 2 * rng.integers(2) if aligned else rng.uniform(0, np.pi)
        if kind < 0.45:
            sketch.oval(centre, size * np.array([slim, 1]), paint)
        elif kind < 0.85:
            sketch.fill(rectangle(centre, 2 * size * slim**2, 2 * size / slim, turn), paint)
        else:
            sketch.fill(centre + rng.normal(0, 1.5 * size, (3, 2)), paint)


def _terrain(sketch: Sketch, slope: float, largest: float) -> np.ndarray:
    """Fractal noise over the whole sketch. `largest` is in metres."""
    coarse = fractal(sketch.rng, sketch.side // 2, slope, largest / 2)
    return cv2.resize(coarse, sketch.labels.shape)


def _wild_ground(sketch: Sketch) -> None:
    """Scrub, rock, sand or snow, with ragged outlines."""
    rng, kind = sketch.rng, sketch.rng.random()
    where = _terrain(sketch, rng.uniform(1.6, 2.4), 900) > rng.uniform(-0.5, 1.3)
    rock = varied(rng, colours.SOIL) if rng.random() < 0.6 else grey(rng, 0.08, 0.35)
    base = rock if kind < 0.5 else grass(rng)
    sketch.cover(where, sketch.label(Material(base, between(rng, 0.03, 0.25), 0.12, growth=0.2)))
    patches = _terrain(sketch, rng.uniform(1.1, 2), between(rng, 30, 300)) > rng.uniform(-0.5, 1.2)
    other = varied(rng, colours.SNOW, 0.12, 0.01) if kind < 0.1 else colours.anything(rng)
    sketch.cover(where & patches, sketch.label(Material(other, between(rng, 0.03, 0.2))))
    if kind < 0.35:
        relief = _terrain(sketch, rng.uniform(1.7, 2.3), 150) * between(rng, 0.5, 5)
        sketch.heights += where * (relief if kind < 0.2 else np.abs(relief))
    elif kind > 0.6:
        radius = between(rng, 1.5, 6)
        places = rng.uniform(0, sketch.side, (int(sketch.side**2 / radius**2 / 3), 2))
        x, y = places.T.astype(int)
        sketch.plant(places[where[y, x] & (patches[y, x] | (kind > 0.8))], radius, _foliage(rng))


def _winding_way(sketch: Sketch) -> None:
    """A track, a road, a highway or a stream."""
    rng, step = sketch.rng, 8
    count = sketch.side // step
    curves = np.interp(
        np.linspace(0, 8, count), range(9), rng.normal(0, between(rng, 0.005, 0.08), 9)
    )
    angles = rng.uniform(0, 2 * np.pi) + curves.cumsum()
    points = step * np.stack([np.cos(angles), np.sin(angles)], 1).cumsum(0)
    points += rng.uniform(0, sketch.side, 2) - points[count // 2]
    width, stream = between(rng, 2, 30), Material(varied(rng, colours.WATER), 0.03, sealed=True)
    if rng.random() < 0.4:
        sketch.path(points, width * rng.uniform(1.3, 2.5), sketch.label(Material(grass(rng), 0.12)))
    sketch.path(points, width, sketch.label(stream if rng.random() < 0.2 else _paving(rng)))
    if width > 15 and rng.random() < 0.5:
        sketch.path(points, rng.uniform(2, 8), sketch.label(Material(grass(rng), sealed=True)))


def _water(sketch: Sketch) -> None:
    """Lakes or a sea, perhaps with a beach, surf, and boats."""
    rng = sketch.rng
    depth = _terrain(sketch, rng.uniform(2, 3), 2000) - rng.uniform(-0.3, 1.2)
    water = Material(varied(rng, colours.WATER, 0.4, 0.2), 0.01, 0.08, 0.2, waves=1, sealed=True)
    if rng.random() < 0.5:
        sand = Material(1.8 * varied(rng, colours.SOIL), 0.03, sealed=True)
        sketch.cover(depth > -rng.uniform(0.03, 0.2), sketch.label(sand))
    sketch.cover(depth > 0, sketch.label(replace(water, waves=rng.choice([1, 6]))))
    sketch.cover(depth > rng.uniform(0.1, 0.5), sketch.label(water))
    for centre in rng.uniform(0, sketch.side, (int(sketch.side**2 / between(rng, 2e3, 1e6)), 2)):
        if depth[int(centre[1]), int(centre[0])] > 0:
            boat = Material(grey(rng, 0.1, 0.6), flicker=rng.choice([0.1, 0.7]), sealed=True)
            length = between(rng, 5, 60)
            hull = rectangle(centre, length, rng.uniform(2, 5), rng.uniform(0, np.pi))
            sketch.fill(hull, sketch.label(boat))


# Each use of a district, and how usual it is.
USES: dict[Use, float] = {_farms: 0.85, _suburb: 0.5, _works: 0.25, _wood: 0.25, _shapes: 0.3}
PLAIN_USES: dict[Use, float] = {_farms: 5, _works: 0.3}
