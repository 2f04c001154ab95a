"""Gradient descent toward the expected value and its variance. It can stop and go on."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from s2superf.simulate.instrument import SCALE
from s2superf.solve.decoder.network import Network
from s2superf.solve.decoder.spline import (
    COARSE_SCALE,
    DEVIATION_KNOTS,
    KNOTS,
    LEAST_DEVIATION,
    Spline,
    rasterised,
)
from s2superf.solve.filters import pooled, shape_of, stretched
from s2superf.train.examples import Example
from s2superf.train.library import CROP, Library

log = logging.getLogger(__name__)

SHARDS, CROPS = 2, 4  # a step's parts, each on a thread of its own, and the crops in each
INNER_RATE, OUTER_RATE = 0.003, 3e-4
WEIGHT_DECAY, MOMENTUM = 0.04, 0.92
WARM_UP = 100  # steps
DECAYING = 0.7  # the last share of the steps, over which the rates fall to nothing
BALANCE = 0.75  # at 1, a crop counts the same however large its errors are
VARIANCE_WEIGHT = 0.03
OUTLIER = 10  # deviations, past which an error pulls the variance no harder
RIM = 3  # pixels along a crop's edge that count for less, since they lack their surroundings
SAVED_EVERY = 500  # steps


def descend(
    network: Network, libraries: list[Library], steps: int, seed: tuple[int, ...], checkpoint: Path
) -> None:
    """Train in place, on each library in turn for an equal share of the steps.

    Each batch follows from the seed and the step, so a pause changes nothing.
    """
    inner = [network.entry.weight, *network.body.parameters()]
    # One optimiser for each thread, so that they share that work too.
    optimisers: list[torch.optim.Optimizer] = [
        torch.optim.Muon(inner[n::SHARDS], INNER_RATE, WEIGHT_DECAY, MOMENTUM)
        for n in range(SHARDS)
    ]
    optimisers.append(torch.optim.Adam(network.exit.parameters(), OUTER_RATE, (0.9, 0.99)))
    stateful: list[Network | torch.optim.Optimizer] = [network, *optimisers]
    done = 0
    if checkpoint.exists():
        done, *states = torch.load(checkpoint)
        for part, state in zip(stateful, states, strict=True):
            part.load_state_dict(state)
    parameters, losses, start = list(network.parameters()), [], time.monotonic()

    def gradients(step: int, shard: int) -> tuple[Tensor, ...]:
        library = libraries[step * len(libraries) // steps]
        rng = np.random.default_rng([*seed, step, shard])
        batch = library.batch(rng, CROPS, network.fine_clues)
        cost, likelihood = loss(network, batch)
        losses.append(likelihood.item())
        return torch.autograd.grad(cost, parameters)

    with ThreadPoolExecutor(SHARDS, initializer=torch.set_num_threads, initargs=(1,)) as pool:
        for step in range(done, steps):
            shards = pool.map(gradients, [step] * SHARDS, range(SHARDS))
            for parameter, *parts in zip(parameters, *shards, strict=True):
                parameter.grad = sum(parts[1:], parts[0])
            torch.nn.utils.clip_grad_norm_(parameters, 1)
            pace = min((step + 1) / WARM_UP, 1, (1 - step / steps) / DECAYING)
            for optimiser in optimisers:
                optimiser.param_groups[0]["lr"] = pace * optimiser.defaults["lr"]
            list(pool.map(lambda optimiser: optimiser.step(), optimisers))
            if (step + 1) % SAVED_EVERY == 0 or step + 1 == steps:
                unfinished = checkpoint.with_suffix(".part")
                torch.save([step + 1, *(part.state_dict() for part in stateful)], unfinished)
                unfinished.replace(checkpoint)
                minutes = (time.monotonic() - start) / 60
                log.info(
                    f"Step {step + 1} of {steps}: GNLL {np.mean(losses):.3f}, {minutes:.1f} min"
                )
                losses.clear()


def loss(network: Network, batch: Example) -> tuple[Tensor, Tensor]:
    """What is minimised, and the plain GNLL.

    The image is judged by its squared error under weights that the truth has no part in, so the
    best answer is the expected value. Those weights are milder than the GNLL's own, which would
    give up on every edge.
    """
    answer = network(batch.clues)
    to_fine, to_coarse, inner = _crop_operators()
    errors = to_fine @ answer.knots @ to_fine.T - batch.wanted
    weights = batch.seen * inner / (batch.seen * inner).mean().clamp_min(0.1)
    expected = pooled(answer.spread.detach(), DEVIATION_KNOTS) + LEAST_DEVIATION
    typical = expected.mean((1, 2, 3), keepdim=True)
    emphasis = weights * typical**-BALANCE / (expected + 0.1 * typical)
    image_cost = (pooled(errors * errors, SCALE) * emphasis).mean()

    # The variance is the easier part, and learns enough from one crop.
    first, errors = Spline(*(part[:1] for part in answer)), errors.detach()[:1]
    fine = _gnll(errors, first.deviation(SCALE), weights[:1])
    coarse = _gnll(to_coarse @ errors @ to_coarse.T, first.deviation(COARSE_SCALE), weights[:1])
    return image_cost + VARIANCE_WEIGHT * (fine + coarse / 4), fine.detach()


def _gnll(errors: Tensor, deviation: Tensor, weights: Tensor) -> Tensor:
    most = OUTLIER * deviation.detach()
    squares = (errors.clamp(-most, most) / deviation) ** 2
    return ((deviation.log() + squares / 2) * stretched(weights, shape_of(errors))).mean()


@cache
def _crop_operators() -> tuple[Tensor, Tensor, Tensor]:
    """Matrices from knots to 2 m and from there to `COARSE_SCALE`, and each pixel's weight.

    On a small crop, a product of matrices is quicker than `rasterised`.
    """
    each_knot = torch.eye(CROP * KNOTS)[:, :, None].expand(-1, -1, KNOTS)
    to_fine = rasterised(each_knot, SCALE)[:, :, 0].T
    to_coarse = torch.eye(CROP * SCALE).repeat_interleave(COARSE_SCALE, 0).unflatten(0, (-1, SCALE))
    from_edge = torch.arange(1.0, CROP + 1).minimum(torch.arange(CROP, 0, -1))
    inward = (from_edge / (RIM + 1)).clamp_max(1) ** 2
    return to_fine.contiguous(), to_coarse.mean(1), inward[:, None] * inward
