"""Stateless image operations over the last two axes."""

import math
from functools import cache, lru_cache, reduce

import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.nn.functional import avg_pool2d, conv2d, interpolate

TAU = 2 * math.pi
Shape = tuple[int, int]
REACH = 2.5  # sigmas, at which a Gaussian is cut off
GAP = 8  # pixels between an image and its periodic repeat
FADE = 10  # contrast fades within one such part of the sampling frequency


def shape_of(image: Tensor, factor: int = 1) -> Shape:
    return image.shape[-2] * factor, image.shape[-1] * factor


@lru_cache(8)
def frequencies(shape: Shape, factor: int, device: torch.device) -> Tensor:
    """(2, row, column) FFT frequencies of a grid `factor` times finer than `shape`."""
    axes = (torch.fft.fftfreq(n * factor, 1 / factor, device=device) for n in shape)
    return torch.stack(torch.meshgrid(*axes, indexing="ij"))


def positions(shape: Shape, device: torch.device) -> Tensor:
    """(2, row, column) pixel centres, counted from the middle of the image."""
    axes = (torch.arange(n, device=device) - (n - 1) / 2 for n in shape)
    return torch.stack(torch.meshgrid(*axes, indexing="ij"))


def half(spectrum: Tensor) -> Tensor:
    """The part of a full FFT grid that `rfft2` keeps."""
    return spectrum[..., : spectrum.shape[-1] // 2 + 1]


def plane_wave(vectors: Tensor, grid: Tensor) -> Tensor:
    """exp(2πi v·g) for vectors (..., 2) on a grid from `frequencies` or `positions`."""
    rows = torch.exp(1j * TAU * vectors[..., 0, None, None] * grid[0, :, :1])
    return rows * torch.exp(1j * TAU * vectors[..., 1, None, None] * grid[1, :1])


def gaussian(frequency: Tensor, sigma: float | Tensor) -> Tensor:
    """Transfer function of a Gaussian blur."""
    return torch.exp(-2 * math.pi**2 * sigma**2 * frequency.square().sum(0))


def power(values: Tensor) -> Tensor:
    """|z|², several times faster than through `abs`."""
    return values.real.square() + values.imag.square()


def summed_products(one: Tensor, other: Tensor, axis: int) -> Tensor:
    """On a CPU without holding all the products, which would not fit its cache."""
    if not one.is_cpu:
        return (one * other).sum(axis)
    (first, weight), *rest = zip(one.unbind(axis), other.unbind(axis), strict=True)
    return reduce(lambda total, pair: torch.addcmul(total, *pair), rest, first * weight)


def unit_colours(image: Tensor) -> Tensor:
    """(band, row, column) of length 1 over the bands; far faster than `normalize`."""
    return image * (image * image).sum(0).clamp_min(1e-24).rsqrt()


def reflected(spectrum: Tensor) -> Tensor:
    """The value at -f, for every f of an FFT grid."""
    return spectrum.flip(-2, -1).roll((1, 1), (-2, -1))


def filtered(image: Tensor, transfer: Tensor) -> Tensor:
    """A periodic real image under a symmetric transfer function given on the full FFT grid."""
    return torch.fft.irfft2(torch.fft.rfft2(image) * half(transfer), s=shape_of(image))


def shifted(images: Tensor, shifts: Tensor) -> Tensor:
    """Periodic images (date, band, row, column), each read at its pixels plus its shift."""
    shape = shape_of(images)
    ramps = plane_wave(shifts, half(frequencies(shape, 1, images.device)))
    return torch.fft.irfft2(torch.fft.rfft2(images) * ramps[:, None], s=shape)


def smooth(image: Tensor, sigma: float) -> Tensor:
    """Gaussian blur, with zeros beyond the edges."""
    return (_by_shifted_sums if image.is_cpu else _by_convolution)(image, gaussian_taps(sigma))


def gaussian_taps(sigma: float) -> list[float]:
    """From the middle outward."""
    taps = [math.exp(-0.5 * (k / sigma) ** 2) for k in range(int(REACH * sigma + 0.5) + 1)]
    return [tap / (2 * sum(taps) - 1) for tap in taps]


def smoothing(frequency: Tensor, sigma: float) -> Tensor:
    """The transfer function of `smooth`, which repeats with every cycle per pixel."""
    middle, *others = gaussian_taps(sigma)
    waves = (2 * tap * torch.cos(TAU * k * frequency) for k, tap in enumerate(others, 1))
    return sum(waves, torch.full_like(frequency, middle)).prod(0)


def _by_shifted_sums(image: Tensor, taps: list[float]) -> Tensor:
    """On a CPU this takes a third of a convolution's time."""
    for axis in (-2, -1):
        size, result = image.shape[axis], image * taps[0]
        for k, tap in enumerate(taps[1:size], 1):
            result.narrow(axis, k, size - k).add_(image.narrow(axis, 0, size - k), alpha=tap)
            result.narrow(axis, 0, size - k).add_(image.narrow(axis, k, size - k), alpha=tap)
        image = result
    return image


def _by_convolution(image: Tensor, taps: list[float]) -> Tensor:
    planes, radius = image.reshape(1, -1, *shape_of(image)), len(taps) - 1
    count = planes.shape[1]
    kernel = _kernel((*taps[:0:-1], *taps), image.device).expand(count, 1, 1, -1).contiguous()
    planes = conv2d(planes, kernel, padding=(0, radius), groups=count)
    return conv2d(planes, kernel.mT, padding=(radius, 0), groups=count).reshape(image.shape)


@cache
def _kernel(taps: tuple[float, ...], device: torch.device) -> Tensor:
    """Kept, since each copy to a GPU would wait for it."""
    return torch.tensor(taps, device=device)


def local_mean(image: Tensor, sigma: float, weights: Tensor | None = None) -> Tensor:
    """Gaussian blur that leaves out the pixels beyond the edges, and those of no weight."""
    if weights is None:
        weights = image.new_ones(shape_of(image))
    return smooth(image * weights, sigma) / (smooth(weights, sigma) + 1e-6)


def likeness(one: Tensor, other: Tensor, sigma: float) -> Tensor:
    """Local inner products (..., 1, row, column) of images (..., band, row, column)."""
    return smooth(summed_products(one, other, -3), sigma).unsqueeze(-3)


def pooled(image: Tensor, factor: int) -> Tensor:
    """Means of square cells."""
    if not any(n % factor for n in shape_of(image)):  # three times as fast as pooling
        rows = reduce(torch.add, image.unflatten(-2, (-1, factor)).unbind(-2))
        return reduce(torch.add, rows.unflatten(-1, (-1, factor)).unbind(-1)) / factor**2
    cells = avg_pool2d(image.reshape(1, -1, *shape_of(image)), factor, ceil_mode=True)
    return cells.reshape(*image.shape[:-2], *shape_of(cells))


def stretched(image: Tensor, shape: Shape) -> Tensor:
    """Bilinear enlargement, for maps that vary slowly."""
    if shape == shape_of(image):
        return image
    planes = interpolate(image.reshape(1, -1, *shape_of(image)), shape, mode="bilinear")
    return planes.reshape(*image.shape[:-2], *shape)


def inpainted(image: Tensor, weights: Tensor) -> Tensor:
    """The image where its weight is 1, fading into its surroundings' mean where it is 0."""
    if max(shape_of(image)) == 1:
        return image
    share = pooled(weights, 2)
    coarse = inpainted(pooled(image * weights, 2) / (share + 1e-9), (4 * share).clamp_max(1))
    return torch.lerp(stretched(coarse, shape_of(image)), image, weights)


def fast_shape(shape: Shape, gap: int = GAP) -> Shape:
    """A shape at least `gap` larger, with quick FFTs and sides that divide by four."""
    height, width = (4 * next_fast_len(math.ceil((n + gap) / 4), real=True) for n in shape)
    return height, width


def wrapped(image: Tensor, shape: Shape) -> Tensor:
    """Grow to `shape` with a bridge from each far edge to the near one: a step would ring."""
    for axis, size in zip((-2, -1), shape, strict=True):
        image = image.movedim(axis, -1)
        gap = size - image.shape[-1]
        way = torch.arange(1, gap + 1, device=image.device) / (gap + 1)
        bridge = torch.lerp(image[..., -1:], image[..., :1], way * way * (3 - 2 * way))
        image = torch.cat([image, bridge], -1).movedim(-1, axis)
    return image.contiguous()


def cropped(image: Tensor, shape: Shape) -> Tensor:
    return image[..., : shape[0], : shape[1]]


def resampled(
    image: Tensor, factor: int, new_factor: int, transfer: Tensor | None = None
) -> Tensor:
    """Move a periodic image between two grids that divide the same pixels, by its spectrum.

    `transfer`, on the image's full FFT grid, is applied on the way.
    """
    height, width = (n // factor for n in shape_of(image))
    rows, columns = (n * min(factor, new_factor) // 2 for n in (height, width))
    grid = frequencies((height, width), factor, image.device)
    recentre = plane_wave(grid.new_full((2,), 0.5 / new_factor - 0.5 / factor), grid)
    if transfer is not None:
        recentre = recentre * transfer
    spectrum = torch.fft.rfft2(image, norm="forward")[..., :columns] * recentre[..., :columns]
    gap = spectrum.new_zeros(*spectrum.shape[:-2], height * new_factor - 2 * rows + 1, columns)
    spectrum = torch.cat([spectrum[..., :rows, :], gap, spectrum[..., 1 - rows :, :]], -2)
    return torch.fft.irfft2(spectrum, s=(height * new_factor, width * new_factor), norm="forward")


def enlarged(canvas: Tensor, factor: int, scale: int, spline: bool = False) -> Tensor:
    """From a grid `factor` times finer than some pixels to one `scale` times finer.

    With `spline`, it gives the coefficients of the cubic B-spline through those values.
    """
    if factor == scale and not spline:
        return canvas
    rows, columns = (n // factor for n in shape_of(canvas))
    grid = frequencies(fast_shape((rows, columns)), factor, canvas.device)
    transfer = below_nyquist(grid, factor)
    if spline:
        transfer = (
            transfer / (torch.sinc(grid[0, :, :1] / scale) * torch.sinc(grid[1, :1] / scale)) ** 4
        )
    canvas = resampled(wrapped(canvas, shape_of(grid)), factor, scale, transfer)
    return cropped(canvas, (rows * scale, columns * scale))


def below_nyquist(frequency: Tensor, factor: int) -> Tensor:
    """Fades out toward the grid's Nyquist frequency, at which a sharp edge would ring far."""
    way = (FADE / 2 - FADE * frequency.abs() / factor).clamp(0, 1)
    return (way * way * (3 - 2 * way)).prod(0)
