"""make_version.py FOLDER writes what this release's formats look like, for every later one to read.

Run it once, for a new format version. A folder that is committed never changes.
"""

import json
import re
import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.export import Dim

import vkc

SCHEMAS = ("bundle.fbs", "graph.fbs", "chat.fbs")
BUNDLES = {
    "buffers": {"target": "portable", "subgroup_size": 0},
    "textures": {"target": "portable", "storage": "texture", "precision": "fp16"},
}


class Tagger(nn.Module):
    """Small, but with a dynamic size, a checked index and a state."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(11, 6)
        self.mix = nn.Conv1d(6, 5, 3, padding=1)
        self.register_buffer("seen", torch.rand(5))

    def forward(self, tokens):
        scores = self.mix(self.embed(tokens).T[None])[0].T.softmax(-1)
        self.seen += scores.sum(0)
        return scores


class Recall(nn.Module):
    def __init__(self, tagger):
        super().__init__()
        self.register_buffer("seen", tagger.seen)

    def forward(self, factor):
        return self.seen * factor


class Staged(nn.Module):
    """What needs version 2: loops of both kinds, a size from data, and bytes that stay narrow."""

    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(3, 4)

    def forward(self, pixels):
        steps = self.gru(pixels / 64 - 2)[0]
        [grown] = torch.while_loop(lambda x: x.sum() < 50, lambda x: (x * 2,), (steps.abs(),))
        return grown, pixels[pixels > 100]


def write_staged(folder):
    model, pixels = Staged().eval(), torch.randint(0, 256, (6, 3), dtype=torch.uint8)
    length = ({0: Dim("length", min=2, max=9)},)
    metadata = {"labels": "cat\ndog\n"}
    vkc.export(model, (pixels,), folder / "staged.fb", dynamic_shapes=length, metadata=metadata)
    vkc.compile(folder / "staged.fb", folder / "staged.vkb", narrow_io=True, **BUNDLES["buffers"])
    with torch.no_grad():
        grown, bright = model(pixels)
    facts = {"pixels": pixels.tolist(), "grown": grown.tolist(), "bright": bright.tolist()}
    (folder / "staged.json").write_text(json.dumps(facts | metadata) + "\n")


class Doubled(nn.Module):
    def forward(self, x):
        return x * 2 + 1


def write_banded(folder):
    """A bundle whose input and output are bound in parts."""
    target = folder / "small.json"
    target.write_text(json.dumps({"name": "small", "limits": {"storage_buffer_bytes": 256 << 10}}))
    graph = folder / "banded.fb"
    vkc.export(Doubled().eval(), (torch.ones(300, 256),), graph)
    vkc.compile(graph, folder / "banded.vkb", target=target, subgroup_size=0)
    target.unlink()
    graph.unlink()


def main(folder):
    folder.mkdir()
    torch.manual_seed(0)
    tagger = Tagger().eval()
    recall = Recall(tagger).eval()
    tokens, factor = torch.tensor([3, 10, 0, 7, 7, 1, 4]), torch.tensor([0.5])
    length = ({0: Dim("length", min=2, max=9)},)
    programs = {
        "forward": torch.export.export(tagger, (tokens,), dynamic_shapes=length),
        "recall": torch.export.export(recall, (factor,)),
    }
    vkc.export(programs, None, folder / "model.fb")
    known = folder / "tokens.npy"
    np.save(known, tokens.numpy())
    for name, flags in BUNDLES.items():
        vkc.compile(folder / "model.fb", folder / f"{name}.vkb", self_test=known, **flags)
    known.unlink()

    # The calls that app.c makes.
    with torch.no_grad():
        initial = recall(factor)
        outputs = [tagger(tokens), tagger(tokens[:2]), recall(factor), initial]
    expected = [output.flatten().tolist() for output in outputs]
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")

    write_staged(folder)
    write_banded(folder)

    for name in SCHEMAS:
        schema = (Path(__file__).parents[2] / "schema" / name).read_text()
        (folder / name).write_text(re.sub(r"^ *(//.*)?\n", "", schema, flags=re.MULTILINE))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
