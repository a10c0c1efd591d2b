"""Small real models, for the profiler's tests and its benchmark."""

import torch
from torch import nn


class Residual(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.norm = nn.BatchNorm2d(width)
        self.relu = nn.ReLU(inplace=True)
        self.second = nn.Conv2d(width, width, 1)

    def forward(self, x):
        y = self.second(self.relu(self.norm(self.first(x))))
        y += x
        return self.relu(y)


class CNN(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.stem = nn.Conv2d(3, width, 3)
        self.blocks = nn.ModuleList(Residual(width) for _ in range(2))
        self.head = nn.Linear(width, 2)

    def forward(self, x):
        x = self.stem(x)
        for block in self.blocks:
            x = block(x)
        return self.head(x.mean((2, 3)))


def cnn(width=4, batch=2, size=8):
    return CNN(width), torch.randn(batch, 3, size, size)


def transformer(width=8, batch=2, size=5, layers=2):
    layer = nn.TransformerEncoderLayer(width, 2, 4 * width, batch_first=True)
    return nn.TransformerEncoder(layer, layers), torch.randn(batch, size, width)
