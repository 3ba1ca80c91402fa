"""A small model with most kinds of kernel, for the tests of bundles and of the command."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

import vkc
from e2e.harness import relative_l2


class Sample(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 22, 3, padding=1)
        self.depthwise = nn.Conv2d(22, 22, 3, padding=1, groups=22)
        self.embed = nn.Linear(22, 160)
        self.layer = nn.TransformerEncoderLayer(160, 4, 200, batch_first=True)
        self.head = nn.Linear(160, 301)

    def forward(self, image):
        x = nn.functional.max_pool2d(self.stem(image).relu(), 2)
        x = (x + self.depthwise(x)).flatten(2).transpose(1, 2)
        return self.head(self.layer(self.embed(x)).mean(1)).softmax(-1)


@dataclass
class ExportedSample:
    graph: Path
    input: Path
    expected: torch.Tensor

    def error_on(self, bundle, driver=None):
        """The relative L2 error of a run in a new process, which can choose its driver."""
        command("run", bundle, "-i", self.input, "-o", self.graph.parent, environment=driver)
        return relative_l2(np.load(self.graph.parent / "output0.npy"), self.expected)


def export_sample(folder):
    torch.manual_seed(0)
    module, image = Sample().eval(), torch.randn(1, 3, 10, 14)
    vkc.export(module, (image,), folder / "sample.fb")
    np.save(folder / "image.npy", image.numpy())
    return ExportedSample(folder / "sample.fb", folder / "image.npy", module(image).detach())


def command(*arguments, status=0, environment=None, **options):
    """Runs vkc, and checks its exit status."""
    done = subprocess.run(
        ["vkc", *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | (environment or {}),
        **options,
    )
    assert done.returncode == status, done.stderr
    return done


def inspect(path):
    return json.loads(command("inspect", path, "--json").stdout)
