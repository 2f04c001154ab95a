"""One sharp image from a camera's frames, where the first frame shows it."""

from dataclasses import replace

from torch import Tensor
from torch.nn.functional import max_pool2d

from s2superf.solve.calibration import Calibration
from s2superf.solve.filters import enlarged, local_mean, pooled, shape_of, stretched
from s2superf.solve.fit import Frames
from s2superf.solve.prior import texture_covariance
from s2superf.solve.recipe import Recipe
from s2superf.solve.sensor import Camera

NOISE = 0.002  # of white, in linear light: the least that is believed
PASSES, MOMENTUM = 8, 0.6
DARKEST = 0.6  # of the darkest input pixel nearby
CHANGE_BLUR = 2.0  # pixels; the scene stands still, so only light may differ


def calibrate_camera(first: Tensor) -> Calibration:
    """From the first frame (band, row, column), so that all tiles share one prior."""
    texture = texture_covariance(first, first.new_ones(first.shape[1:]))
    return Calibration((NOISE,) * len(first), texture=texture.tolist())


def sharp_photo(frames: Frames, recipe: Recipe, blur: float) -> Tensor:
    """(band, output row, output column). `blur` is the lens's, as for `Camera`."""
    if recipe.method == "paper":
        return recipe.fit(frames).canvas
    sensor = Camera(blur)
    options = replace(
        recipe.options,
        sensor=sensor,
        change_blur=CHANGE_BLUR,
        first_stays=True,
        passes=PASSES,
        leaders=len(frames.values),
        momentum=MOMENTUM,
        still_scene=True,
    )
    canvas = replace(recipe, options=options).fit(frames).canvas
    # The eye sees a dark fringe far more than linear light weighs it.
    darkest = -max_pool2d(-pooled(local_mean(canvas, 1), sensor.factor), 3, 1, 1)
    image = enlarged(canvas, sensor.factor, recipe.scale)
    return image.maximum(DARKEST * stretched(darkest, shape_of(image)))
