"""Gradient descent for the neural fields, as pure functions that `torch.vmap` can batch.

torch's own optimisers cannot run inside it, since they need leaves and work in place.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

Parameters = dict[str, Tensor]
Cost = Callable[[Parameters], Tensor]
MOMENTUM, EPSILON = 0.9, 1e-8
LAST_PACE = 5e-4  # of the first rate
REPORTS = 100  # per fit
# Adam moves a withheld date's own parameters as fast as ever, and the field hardly hears of it.
WITHHELD = 1e-3


@dataclass(frozen=True)
class Descent:
    steps: int
    seed: int = 0  # of the first weights, and of the order of the dates
    advance: Callable[[float], None] = lambda share: None  # hears of each share that is done

    def generator(self) -> torch.Generator:
        """On the CPU, so that every device starts alike."""
        return torch.Generator().manual_seed(self.seed)

    def turns(self, count: int, generator: torch.Generator) -> list[int]:
        """For each step one of `count` things, all of which come once in each round."""
        rounds = range(self.steps // count + 1)
        order = torch.cat([torch.randperm(count, generator=generator) for _ in rounds])
        return list(order[: self.steps].tolist())


class Moments(NamedTuple):
    mean: Tensor
    square: Tensor
    steps: int


class AdamW:
    """Its rates fall on a cosine. A step moves only the parameters that it names."""

    def __init__(
        self,
        parameters: Parameters,
        descent: Descent,
        rate: Callable[[str], float],
        weight_decay: float = 0,
        memory: float = 0.999,
    ) -> None:
        """It updates `parameters`. `rate` goes by their names; `memory` is Adam's second beta."""
        self.parameters, self.descent, self.rate = parameters, descent, rate
        self.weight_decay, self.memory = weight_decay, memory
        self.losses: list[Tensor] = []
        self._moments = {name: Moments(0 * one, 0 * one, 0) for name, one in parameters.items()}

    def step(self, names: Iterable[str], costs: Iterable[Cost]) -> None:
        """The `costs` add up. Each is differentiated alone, which bounds the memory."""
        moving = {name: self.parameters[name] for name in names}
        first, *others = costs
        gradients, loss = _differentiated(first, moving)
        for cost in others:
            more, part = _differentiated(cost, moving)
            gradients, loss = (
                {name: one + more[name] for name, one in gradients.items()},
                loss + part,
            )
        cosine = (1 + math.cos(math.pi * len(self.losses) / self.descent.steps)) / 2
        for name, gradient in gradients.items():
            self._move(name, gradient, self.rate(name) * (LAST_PACE + (1 - LAST_PACE) * cosine))
        self.losses.append(loss)
        self._report()

    def _move(self, name: str, gradient: Tensor, rate: float) -> None:
        mean, square, steps = self._moments[name]
        self._moments[name] = mean, square, steps = Moments(
            torch.lerp(gradient, mean, MOMENTUM),
            torch.lerp(gradient * gradient, square, self.memory),
            steps + 1,
        )
        size = (square / (1 - self.memory**steps)).sqrt() + EPSILON
        kept = self.parameters[name] * (1 - rate * self.weight_decay)
        self.parameters[name] = torch.addcdiv(kept, mean, size, value=-rate / (1 - MOMENTUM**steps))

    def _report(self) -> None:
        done = len(self.losses)
        before, now = (REPORTS * steps // self.descent.steps for steps in (done - 1, done))
        self.descent.advance((now - before) / REPORTS)


def _differentiated(cost: Cost, parameters: Parameters) -> tuple[Parameters, Tensor]:
    """`torch.func.grad` would keep the graph for a second derivative."""
    loss, backward = torch.func.vjp(cost, parameters)[:2]
    return backward(torch.ones_like(loss), retain_graph=False, create_graph=False)[0], loss


def linear_layer(name: str, inputs: int, outputs: int, generator: torch.Generator) -> Parameters:
    """As `torch.nn.Linear` starts."""
    bound = inputs**-0.5
    return {
        f"{name}.{part}": torch.empty(shape).uniform_(-bound, bound, generator=generator)
        for part, shape in (("weight", (outputs, inputs)), ("bias", (outputs,)))
    }


def gnll(residuals: Tensor, log_variances: Tensor) -> Tensor:
    return 0.5 * (log_variances + residuals * residuals * torch.exp(-log_variances))


def date_weights(frames: Tensor, fused: Tensor | None) -> Tensor:
    """(date,) in the cost. `fused` is 0 for dates that are withheld."""
    return frames.new_ones(len(frames)) if fused is None else fused.clamp_min(WITHHELD)
