"""Record when each iteration of some real training runs ends, to score ETAs on.

Usage: python tests/benchmarks/record_runs.py FOLDER  (needs torch and scikit-learn)
"""

import io
import json
import sys
import time
from pathlib import Path

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset


class Run:
    def __init__(self, batch_size, **loader_options):
        digits = load_digits()
        self.images = torch.tensor(digits.images, dtype=torch.float32)[:, None] / 16
        data = TensorDataset(self.images, torch.tensor(digits.target))
        self.loader = DataLoader(data, batch_size, shuffle=True, **loader_options)
        self.model = nn.Sequential(
            *(nn.Conv2d(1, 24, 3, padding=1), nn.ReLU(), nn.Conv2d(24, 48, 3, padding=1)),
            *(nn.ReLU(), nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(192, 10)),
        )
        self.optimizer = torch.optim.Adam(self.model.parameters())
        self.ends = []
        self.started = time.perf_counter()

    def step(self, batch, size=20):
        images, labels = batch
        self.optimizer.zero_grad()
        logits = self.model(functional.interpolate(images, size))
        functional.cross_entropy(logits, labels).backward()
        self.optimizer.step()
        self.ends.append(round(time.perf_counter() - self.started, 4))

    @torch.no_grad()
    def validate(self):
        for images in self.images.split(64):
            self.model(functional.interpolate(images, 28))

    def checkpoint(self):
        for _ in range(300):
            torch.save([self.model.state_dict(), self.optimizer.state_dict()], io.BytesIO())

    def epochs(self, epochs, size=lambda epoch, part: 20, after_step=None, after_epoch=None):
        for epoch in range(epochs):
            for index, batch in enumerate(self.loader):
                self.step(batch, size(epoch, index / len(self.loader)))
                if after_step:
                    after_step(self, len(self.ends))
            if after_epoch:
                after_epoch(self, epoch + 1)
        return {"epochs": epochs, "epoch_length": len(self.loader), "iteration_ends": self.ends}


def every(period, action):
    return lambda run, number: number % period == 0 and action(run)


NO_EPOCHS = {"epochs": None, "epoch_length": None}
RUNS = {
    "plain": lambda: Run(24).epochs(16),
    "validation_each_epoch": lambda: Run(20).epochs(12, after_epoch=every(1, Run.validate)),
    "validation_every_third": lambda: Run(32).epochs(18, after_epoch=every(3, Run.validate)),
    "eval_every_120": lambda: Run(16).epochs(12, after_step=every(120, Run.validate)) | NO_EPOCHS,
    "eval_every_173": lambda: Run(16).epochs(12, after_step=every(173, Run.validate)) | NO_EPOCHS,
    "validation_and_checkpoints": lambda: Run(16).epochs(
        10, after_step=every(200, Run.checkpoint), after_epoch=every(1, Run.validate)
    ),
    "spawned_workers": lambda: Run(16, num_workers=1, multiprocessing_context="spawn").epochs(7),
    "growing_images": lambda: Run(16).epochs(8, size=lambda epoch, part: 14 + int(part * 22)),
    "speeds_up": lambda: Run(16).epochs(12, size=lambda epoch, part: 28 if epoch < 3 else 20),
}

if __name__ == "__main__":
    torch.set_num_threads(1)
    for name, record in RUNS.items():
        Path(sys.argv[1], f"{name}.json").write_text(json.dumps(record()) + "\n")
