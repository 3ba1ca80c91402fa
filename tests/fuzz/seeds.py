"""Writes the files that the fuzzers start from: `python seeds.py DIR` fills DIR/<target>/."""

import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import torch
import torch.nn.functional as F
from torch import nn

import vkc
from chat import kinds
from chat.test_template import TEMPLATES

TARGETS = ("bundle", "executorch", "graph", "npy", "onnx", "text_ir", "tokenizer")


class Small(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.conv = nn.Embedding(5, 4), nn.Conv1d(4, 3, 3, padding=1)
        self.register_buffer("total", torch.ones(3))

    def forward(self, ids):
        hidden = self.conv(self.embed(ids).transpose(1, 2)).softmax(-1)
        self.total.add_(hidden.amax((0, 2)))
        return torch.cat([hidden[:, :, 0], self.total[None]], 1).relu()


class Varied(nn.Module):
    """Operators whose arguments are axes, sizes and windows."""

    def forward(self, x, index):
        pooled = F.max_pool2d(F.pad(x, (1, 2, 0, 1), "reflect"), 2) + F.avg_pool2d(x, 3).sum()
        grown = F.conv_transpose2d(F.interpolate(pooled, scale_factor=2, mode="bilinear"), x)
        rows = F.layer_norm(x.permute(0, 2, 1, 3).flatten(2)[:, 1::2], (12,)).cumsum(1)
        attended = F.scaled_dot_product_attention(x, x, x, is_causal=True)
        placed = x.index_put((index,), x[index] * 2).gather(3, x.argmax(3, keepdim=True))
        return grown, rows.topk(2)[1], attended.split(2, 2)[1].repeat(1, 2, 1, 1), placed


ONNX_MODEL = """<ir_version: 10, opset_import: ["": 21, "local": 1]>
g (float[n, 2, 4, 4] x, bool c) => (float[?, ?] y, float[?, ?, ?, ?] z, float[?, ?, ?, ?] u)
<int8[2, 2, 1, 1] w = {1, 2, 3, 4}, float s = {0.5}, int64[1] rest = {-1}, int64 trips = {20}> {
    v = DequantizeLinear(w, s)
    a = Conv<pads = [1, 0, 0, 1], strides = [2, 1]>(x, v)
    rows = Shape<end = 1>(a)
    shape = Concat<axis = 0>(rows, rest)
    flat = Reshape(a, shape)
    y = local.F<k = 0>(flat)
    z = If(c) <then_branch = t () => (p) { p = Relu(a) }, else_branch = e () => (q) { q = Neg(x) }>
    u = Loop(trips, c, x) <body = b (i, go, h) => (on, next) { on = Not(go) next = Add(h, x) }>
}
<domain: "local", opset_import: ["": 21]> F<k>(a) => (b) { b = Softmax<axis: int = @k>(a) }"""


def write_onnx_seeds(folder):
    """A model with every kind of part, and Debian's last test of each operator with attributes."""
    onnx.save(onnx.parser.parse_model(ONNX_MODEL), folder / "parts.onnx")
    for path in sorted(Path("/usr/share/libonnx-testdata/data/node").glob("*/model.onnx")):
        model = onnx.load(path)
        if len(model.graph.node) > 1 or not (model.graph.node[0].attribute and model.graph.input):
            continue
        # The fuzzer bounds a dimension of this name.
        for dimension in model.graph.input[0].type.tensor_type.shape.dim[:1]:
            dimension.dim_param = "n"
        for declared, file in zip(
            model.graph.input, sorted(path.parent.glob("*0/input*")), strict=True
        ):
            if declared != model.graph.input[0] and declared.type.HasField("tensor_type"):
                model.graph.initializer.append(onnx.load_tensor(file))
        if model.ByteSize() < 2000:
            onnx.save(model, folder / f"{model.graph.node[0].op_type}.onnx")


class Staged(nn.Module):
    """A loop, a size from data, and a branch."""

    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(2, 2)

    def forward(self, x):
        y = self.gru(x)[0]
        return y[y[:, 0] > 0], torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))


def write_seeds(root):
    for target in TARGETS:
        (root / target).mkdir(parents=True, exist_ok=True)
    for source in sorted((Path(__file__).parents[1] / "lit").glob("*/*.vkir")):
        shutil.copy(source, root / "text_ir")
    for source in sorted((Path(__file__).parents[1] / "pte" / "fixtures").glob("*.pte")):
        shutil.copy(source, root / "executorch")
    write_onnx_seeds(root / "onnx")

    # Between them they have every kind of step, and a template with a date or a cut.
    for kind, template in ("qwen2", "dated"), ("llama2", "reasoning"):
        tokenizer = kinds.wrap(kinds.original(kind).backend_tokenizer, TEMPLATES[template])
        (root / "tokenizer" / kind).write_bytes(kinds.tables(tokenizer))

    values = np.arange(6).reshape(1, 2, 3)
    arrays = (values, np.asfortranarray(values, ">f4"), values[:0] > 0, np.float16(1))
    for i, array in enumerate(arrays):
        with (root / "npy" / f"{i}.npy").open("wb") as file:
            np.lib.format.write_array(file, np.asanyarray(array), (i % 3 + 1, 0))

    torch.manual_seed(0)
    graph, ids = root / "graph" / "small.fb", torch.tensor([[1, 2, 3]])
    vkc.export(Small().eval(), (ids,), graph, dynamic_shapes=({1: torch.export.Dim("n", max=8)},))
    inputs = torch.ones(2, 2, 4, 6), torch.tensor([1])
    vkc.export(Varied().eval(), inputs, root / "graph" / "varied.fb")
    vkc.export(Staged().eval(), (torch.ones(3, 2),), root / "graph" / "staged.fb")
    vkc.compile(root / "graph" / "staged.fb", root / "bundle" / "staged.vkb", subgroup_size=0)
    np.save(root / "ids.npy", ids.numpy())
    for storage in ("buffer", "texture"):
        bundle = root / "bundle" / f"{storage}.vkb"
        vkc.compile(graph, bundle, storage=storage, subgroup_size=8, self_test=root / "ids.npy")


if __name__ == "__main__":
    write_seeds(Path(sys.argv[1]))
