"""The demo, which trains a small network with a bar."""

from __future__ import annotations

import argparse
import math
import random
from collections.abc import Iterator

from ..bar import ProgressBar
from ..renderer import Renderer
from ..tracking import track

Example = tuple[list[float], int]
BATCHES, BATCH_SIZE = 200, 32


def spirals(size: int) -> list[Example]:
    """Return points on two intertwined arms, labelled by their arm."""
    examples = []
    for index in range(size):
        arm, radius = index % 2, random.uniform(0.2, 2)
        angle = 2.5 * radius + math.pi * arm + random.gauss(0, 0.55)
        examples.append(([radius * math.cos(angle), radius * math.sin(angle), 1.0], arm))
    return examples


def batches(examples: list[Example]) -> Iterator[list[Example]]:
    """Yield shuffled batches, with a little noise on each point."""
    random.shuffle(examples)
    for start in range(0, len(examples), BATCH_SIZE):
        batch = examples[start : start + BATCH_SIZE]
        yield [([x + random.gauss(0, 0.02) for x in point], arm) for point, arm in batch]


class Network:
    """A network with one hidden layer, which gives the probability of arm 1."""

    def __init__(self, width: int = 32) -> None:
        self.hidden = [[random.gauss(0, 1) for _ in range(3)] for _ in range(width)]
        self.output = [random.gauss(0, 0.1) for _ in range(width)]

    def forward(self, point: list[float]) -> tuple[list[float], float]:
        units = [math.tanh(dot(weights, point)) for weights in self.hidden]
        return units, 1 / (1 + math.exp(-dot(self.output, units)))

    def backward(self, point: list[float], units: list[float], step: float) -> None:
        for index, unit in enumerate(units):
            inner_step = step * self.output[index] * (1 - unit * unit)
            self.output[index] -= step * unit
            for axis, x in enumerate(point):
                self.hidden[index][axis] -= inner_step * x


def dot(left: list[float], right: list[float]) -> float:
    return sum(a * b for a, b in zip(left, right, strict=True))


def train(bar: ProgressBar) -> None:
    random.seed(0)
    examples, validation, network = spirals(BATCHES * BATCH_SIZE), spirals(4000), Network()
    with bar:
        for epoch in bar.epochs():
            learning_rate = 0.008 / (1 + epoch / 4)
            for batch in bar.track(batches(examples)):
                with bar.stage("forward"):
                    results = [network.forward(point) for point, _ in batch]
                with bar.stage("backward"):
                    for (point, arm), (units, guess) in zip(batch, results, strict=True):
                        network.backward(point, units, learning_rate * (guess - arm))
                        bar.average(loss=-math.log(guess if arm else 1 - guess))
                bar.tally(points=len(batch))

            with bar.stage("validate"):
                right = 0
                for point, arm in track(validation, "validate"):
                    right += round(network.forward(point)[1]) == arm
            bar.report(accuracy=right / len(validation))


def main(parser: argparse.ArgumentParser) -> None:
    """Add the demo's options to the program's `parser`, and run the demo."""
    parser.add_argument("--epochs", type=float, default=6, help="how long to train (default: 6)")
    parser.add_argument(
        "--style",
        choices=["smooth", "classic", "blocks", "line"],
        default="smooth",
        help="the look (default: smooth)",
    )
    options = parser.parse_args()
    renderer = None if options.style == "smooth" else Renderer(style=options.style)
    try:
        length = options.epochs, "epoch"
        bar = ProgressBar(length, epoch_length=BATCHES, renderer=renderer, maximize="accuracy")
    except ValueError as error:
        parser.error(str(error))
    train(bar)
