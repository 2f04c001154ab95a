"""Seeded property tests of the solver's operators, and of grids and tiles."""

import numpy as np
import pytest
import torch
from scipy import ndimage

from s2superf.core.grid import Box
from s2superf.export.stitch import blended
from s2superf.solve import filters
from s2superf.solve.dated import date_shares
from s2superf.solve.filters import frequencies, inpainted, resampled, smooth
from s2superf.solve.sampling import Sampler, Windows, from_blocks, to_blocks
from s2superf.solve.sensor import PooledPixels
from s2superf.tiling.tiles import HALO, NARROWEST, PAPER_WINDOWS, WINDOWS, TileGrid

SEEDS = range(8)


def wave(shape, factor, shift=(0.0, 0.0)):
    """A periodic wave above the input's Nyquist frequency, on any grid."""
    rows, columns = (
        (torch.arange(n * factor) + 0.5) / factor - 0.5 + s
        for n, s in zip(shape, shift, strict=True)
    )
    return torch.cos(
        2 * torch.pi * (rows[:, None] * (shape[0] - 3) / shape[0] + columns * 2 / shape[1]) + 1
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_sampling_is_exact_and_spreading_is_its_transpose(seed):
    torch.manual_seed(seed)
    shape, factor = tuple((4 * torch.randint(2, 6, (2,))).tolist()), 2 + 2 * (seed % 2)
    shifts = torch.randn(3, 2)
    sampler = Sampler(shifts, shape, factor)
    spectrum = torch.fft.fft2(wave(shape, factor), norm="forward")[None, None]
    expected = torch.stack([wave(shape, 1, shift) for shift in shifts])
    assert torch.allclose(
        sampler.read(to_blocks(spectrum, factor))[:, 0, 0].real, expected, atol=1e-4
    )

    blocks = to_blocks(torch.randn_like(spectrum), factor)
    samples = torch.randn(3, 1, 1, *shape, dtype=torch.complex64)
    forward = torch.dot(sampler.read(blocks).flatten(), samples.flatten())
    backward = torch.dot(blocks.flatten(), sampler.spread(samples).flatten()) * shape[0] * shape[1]
    assert torch.allclose(forward, backward, rtol=1e-3)
    assert torch.equal(from_blocks(to_blocks(spectrum, factor), factor), spectrum)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_window_reads_and_spreads_what_folding_does_with_its_frequencies(seed):
    torch.manual_seed(seed)
    shape, shifts = tuple((4 * torch.randint(2, 6, (2,))).tolist()), torch.randn(3, 2)
    windows, sampler = Windows.around(torch.randn(1, 2), shape, 2), Sampler(shifts, shape, 2)
    cuts = torch.randn(1, 2, *shape, dtype=torch.complex64)
    nothing = cuts.new_zeros(2, 2 * shape[0], 2 * shape[1])
    spectrum = windows.pasted(cuts, nothing)
    assert torch.equal(windows.cut(spectrum), cuts)
    samples = sampler.read(to_blocks(spectrum[None], 2))
    assert torch.allclose(windows.read(cuts, shifts), samples, atol=1e-3)
    folded = windows.cut(from_blocks(sampler.spread(samples)[:, 0], 2))
    assert torch.allclose(windows.spread(samples, shifts), folded, atol=1e-4)


@pytest.mark.parametrize("scale", range(3, 9))
def test_resampling_keeps_the_field_in_place(scale):
    assert torch.allclose(resampled(wave((12, 16), 2), 2, scale), wave((12, 16), scale), atol=1e-4)


def test_the_papers_sensor_is_average_pooling():
    image = wave((12, 16), 4)
    transfer = PooledPixels(4).transfer(frequencies((12, 16), 4, image.device))
    blurred = to_blocks((torch.fft.fft2(image, norm="forward") * transfer)[None], 4)
    sampled = Sampler(torch.zeros(1, 2), (12, 16), 4).read(blurred)[0, 0].real
    assert torch.allclose(sampled, torch.nn.functional.avg_pool2d(image[None], 4), atol=1e-4)


@pytest.mark.parametrize("seed", SEEDS)
def test_shares_sum_to_one_and_favour_the_first_clear_date(seed):
    torch.manual_seed(seed)
    weights = (
        (torch.rand(5, 1, 3, 3) > 0.5).float().repeat_interleave(16, 2).repeat_interleave(16, 3)
    )
    preference = torch.randperm(5)
    shares = date_shares(weights, preference)
    assert torch.allclose(shares.sum(0)[weights.amax(0) > 0], torch.ones(1), atol=1e-4)
    assert (shares[preference[0]] >= weights[preference[0]] - 1e-6).all()
    assert (shares[torch.nn.functional.max_pool2d(weights, 5, 1, 2) == 0] == 0).all()
    middles = (slice(None), 0, slice(8, None, 16), slice(8, None, 16))
    first_clear = preference[weights[preference][middles].argmax(0)]
    assert (shares[middles].argmax(0) == first_clear)[weights[middles].amax(0) > 0].all()


@pytest.mark.parametrize("shape", [(2, 3, 20, 31), (2, 5)])
def test_smoothing_is_a_gaussian_filter_with_zeros_beyond_the_edges(shape):
    image = torch.rand(shape, generator=torch.Generator().manual_seed(0))
    expected = ndimage.gaussian_filter(image, 1.5, mode="constant", radius=4, axes=(-2, -1))
    on_a_gpu = filters._by_convolution(image, filters.gaussian_taps(1.5))
    for ours in (smooth(image, 1.5), on_a_gpu):
        assert torch.allclose(ours, torch.tensor(expected), atol=1e-6)


def test_inpainting_ignores_masked_values():
    weights = torch.ones(1, 21, 30)
    weights[:, 4:15, 9:] = 0
    assert torch.allclose(
        inpainted(torch.where(weights > 0, 0.3, 99.0), weights), torch.tensor(0.3), atol=1e-4
    )


def extents_under(area, data, size):
    grid = TileGrid(data, size)
    return list(map(grid.extent, grid.under(area.outline)))


@pytest.mark.parametrize("seed", range(25))
def test_tiles_divide_any_area_and_stitch_back_exactly(seed):
    rng = np.random.default_rng(seed)
    area = Box(0, 0, *rng.integers(1, 130, 2).tolist()).moved(*rng.integers(-999, 999, 2).tolist())
    size, scale = int(rng.integers(16, 90)), int(rng.integers(2, 5))
    data = area.padded(int(rng.choice([0, 7, 60, 6000])))
    extents = extents_under(area, data, size)
    assert sum((extent.core & area).area for extent in extents) == area.area
    assert set(extents) <= set(extents_under(area.padded(45, 9), data, size))
    for extent in extents:
        assert max(extent.core.shape) <= size
        assert all(np.array(extent.window.shape) >= np.minimum(data.shape, (NARROWEST + 40) // 2))
        needed = extent.core.padded(HALO) & data
        assert extent.window & needed == needed
        assert not np.any(np.array([*extent.context.shape, *extent.window.shape]) % 2)

    world = area.padded(100)
    image = rng.integers(1, 60000, (2, *np.multiply(world.shape, scale)), np.uint16)
    tiles = [(extent, image[:, *extent.kept.within(world, scale)]) for extent in extents]
    for feather in (True, False):
        assert np.array_equal(
            blended(tiles, area, scale, 2, feather), image[:, *area.within(world, scale)]
        )


@pytest.mark.parametrize("seed", range(25))
def test_a_narrowed_tile_holds_what_is_needed_and_its_halo(seed):
    rng, data = np.random.default_rng(seed), Box(0, 0, 500, 410)
    needed = Box(0, 0, *rng.integers(1, 90, 2).tolist()).moved(*rng.integers(0, 320, 2).tolist())
    for whole in extents_under(needed, data, 160):
        part, sides = needed & whole.core, (WINDOWS, PAPER_WINDOWS)[seed % 2]
        core, window = whole.narrowed(part, sides)
        assert core & part == part and core & whole.core == core and window & whole.window == window
        assert window & core.padded(HALO) == core.padded(HALO) & whole.window
        assert not np.any(np.array(window) % 2)
        widest = np.maximum(sides.start, np.add(core.shape, 2 * HALO + sides.step - 1))
        assert all(window.shape <= widest)


def test_neighbouring_tiles_fade_into_each_other():
    area = Box(0, 0, 16, 64)
    left, right = extents_under(area, area, 32)
    tiles = [
        (e, np.full((1, *e.kept.shape), value, np.uint16))
        for e, value in ((left, 1000), (right, 1800))
    ]
    assert np.diff(blended(tiles, area, 1, 1, True)[0, 8].astype(int)).max() == 100


@pytest.mark.parametrize("seed", SEEDS)
def test_boxes_survive_a_round_trip_through_metres(seed):
    rng = np.random.default_rng(seed)
    box = Box(0, 0, *rng.integers(1, 500, 2).tolist()).moved(
        -int(rng.integers(1e6)), int(rng.integers(1e5))
    )
    assert Box.around(tuple(np.add(box.outline.bounds, rng.uniform(-0.2, 0.2, 4)))) == box
    assert tuple(box.geobox(32632, 5).boundingbox) == box.outline.bounds
