"""A sample for each overload of Core ATen, which is called directly, in any element type."""

import torch
from torch.utils import _pytree as pytree

from e2e.harness import Case

aten = torch.ops.aten


class Data:
    """Stands for a tensor of the type under test, with elements in [low, high]."""

    def __init__(self, *shape, low=-4, high=4):
        self.shape, self.low, self.high = shape, low, high

    def make(self, dtype):
        if dtype == torch.bool:
            return torch.rand(self.shape) < (1 if self.low > 0 else 0.5)
        if dtype.is_floating_point:
            return (torch.rand(self.shape) * (self.high - self.low) + self.low).to(dtype)
        low = max(self.low, 0) if dtype == torch.uint8 else self.low
        return torch.randint(low, self.high + 1, self.shape, dtype=dtype)


# Stands for the type under test.
DTYPE = object()

X, ROW, CUBE = Data(3, 5), Data(5), Data(2, 3, 5)
POSITIVE, UNIT = Data(3, 5, low=1), Data(3, 5, low=-1, high=1)
SIGNAL, IMAGE, VOLUME = Data(2, 3, 7), Data(2, 3, 7, 6), Data(1, 2, 5, 4, 6)
CHANNELS, VARIANCES = Data(3), Data(3, low=1)
INDEX = torch.tensor([[4, 0, 2], [1, 3, 0]])
REPEATED_INDEX = torch.tensor([[4, 4, 2], [1, 3, 1]])
MASK = torch.arange(15).reshape(3, 5) % 4 == 1


def _each(names, *arguments):
    return dict.fromkeys(names.split(), arguments)


def _binary(names):
    return {
        f"{name}.{overload}": (X, other)
        for name in names.split()
        for overload, other in (("Tensor", Data(5, low=1)), ("Scalar", 3))
    }


# A last argument that is a dict holds keywords.
SAMPLES = {
    **_each("abs alias any atan asinh bitwise_not ceil clone cos cosh elu erf exp expm1", X),
    **_each("floor gelu hardtanh isinf isnan leaky_relu logical_not mean neg relu round", X),
    **_each("sigmoid sign sin sinh tanh trunc _pdist_forward", X),
    **_each("acosh log log10 log1p log2 reciprocal rsqrt sqrt", POSITIVE),
    **_each("acos asin atanh tan prod", UNIT),
    **_each("atan2 logical_and logical_or logical_xor maximum minimum copy", X, ROW),
    **_binary("add sub mul div fmod remainder eq ne lt le gt ge"),
    **_binary("bitwise_and bitwise_or bitwise_xor"),
    **_each("any.dim argmax argmin cumsum max.dim min.dim prod.dim_int sort unsqueeze", CUBE, 1),
    **_each("amax amin any.dims flip mean.dim sum.dim_IntList var.dim", CUBE, [0, -1]),
    **_each("_softmax _log_softmax", CUBE, 1, False),
    **_each("fill.Scalar full_like pow.Tensor_Scalar", X, 3),
    **_each("reflection_pad1d", SIGNAL, [2, 3]),
    **_each("reflection_pad2d replication_pad2d", IMAGE, [2, 3, 0, 1]),
    **_each("reflection_pad3d replication_pad3d", VOLUME, [2, 3, 0, 1, 1, 2]),
    "_adaptive_avg_pool2d": (IMAGE, [3, 4]),
    "_adaptive_avg_pool3d": (VOLUME, [2, 3, 4]),
    "_cdist_forward": (CUBE, Data(4, 5), 3.0, None),
    "_embedding_bag": (
        Data(5, 3),
        torch.tensor([4, 0, 2, 2, 1]),
        torch.tensor([0, 2, 2]),
        False,
        1,
    ),
    "_local_scalar_dense": (Data(),),
    "_native_batch_norm_legit": (IMAGE, CHANNELS, CHANNELS, CHANNELS, VARIANCES, False, 0.1, 1e-3),
    "_native_batch_norm_legit.no_stats": (IMAGE, CHANNELS, CHANNELS, True, 0.1, 1e-3),
    "_native_batch_norm_legit_no_training": (IMAGE, CHANNELS, None, CHANNELS, VARIANCES, 0.1, 1e-3),
    "_to_copy": (POSITIVE, {"dtype": torch.int16}),
    "adaptive_avg_pool1d": (SIGNAL, [3]),
    "addmm": (Data(2), X, Data(5, 2), {"beta": 2, "alpha": 3}),
    "arange.start_step": (1, 12, 3, {"dtype": DTYPE}),
    "as_strided": (X, [3, 2], [2, 5], 1),
    "avg_pool1d": (SIGNAL, [3], [2], [1], True, False),
    "avg_pool2d": (IMAGE, [3, 2], [2, 2], [1, 1], True),
    "avg_pool3d": (VOLUME, [2, 2, 3], [1, 2, 2], [1, 0, 1], False, False),
    "bmm": (CUBE, Data(2, 5, 7)),
    "cat": ([X, Data(3, 2), X], 1),
    "clamp": (X, 1, 3),
    "clamp.Tensor": (X, ROW, POSITIVE),
    "col2im": (Data(2, 8, 9), [4, 5], [2, 2], [1, 2], [1, 0], [2, 1]),
    "constant_pad_nd": (CUBE, [1, -2, 2, 0], 1),
    "convolution": (IMAGE, Data(5, 3, 3, 2), ROW, [2, 1], [1, 1], [1, 1], False, [0, 0], 1),
    "diagonal": (CUBE, 1, 1, 2),
    "div.Scalar_mode": (X, 3, {"rounding_mode": "floor"}),
    "div.Tensor_mode": (X, POSITIVE, {"rounding_mode": "trunc"}),
    "embedding": (Data(5, 3), INDEX),
    "empty.memory_format": ([3, 2], {"dtype": DTYPE}),
    "empty_strided": ([3, 2], [1, 3], {"dtype": DTYPE}),
    "expand": (ROW, [2, 3, -1]),
    "full": ([3, 2], 1, {"dtype": DTYPE}),
    "gather": (X, 1, REPEATED_INDEX),
    "grid_sampler_2d": (IMAGE, Data(2, 3, 2, 2, low=-1, high=1), 0, 0, False),
    "index.Tensor": (CUBE, [None, torch.tensor([-1, 0, 2]), INDEX]),
    "index_put": (X, [None, torch.tensor([4, -5])], Data(3, 2)),
    "index_select": (X, 1, torch.tensor([4, 0, 4])),
    "masked_scatter": (X, MASK, CUBE),
    "max_pool2d_with_indices": (IMAGE, [3, 2], [2, 2], [1, 1], [1, 2], True),
    "max_pool3d_with_indices": (VOLUME, [2, 2, 3], [1, 2, 2], [1, 0, 1]),
    "mm": (X, Data(5, 7)),
    "native_dropout": (X, 0.5, False),
    "native_group_norm": (Data(2, 6, 5), Data(6), Data(6), 2, 6, 5, 2, 1e-3),
    "native_layer_norm": (CUBE, [3, 5], X, X, 1e-3),
    "permute": (CUBE, [2, 0, 1]),
    "pow.Scalar": (2, POSITIVE),
    "pow.Tensor_Tensor": (POSITIVE, Data(5, low=0, high=3)),
    "repeat": (X, [2, 1, 3]),
    "scalar_tensor": (1, {"dtype": DTYPE}),
    "scatter.src": (X, 1, INDEX, X),
    "scatter.value": (X, 1, INDEX, 1),
    "scatter_add": (X, 1, REPEATED_INDEX, X),
    "scatter_reduce.two": (X, 1, REPEATED_INDEX, X, "amax", {"include_self": False}),
    "select.int": (CUBE, 1, -1),
    "select_scatter": (X, ROW, 0, -2),
    "slice.Tensor": (CUBE, 2, -4, 99, 2),
    "slice_scatter": (X, Data(3, 2), 1, 1, 5, 2),
    "split_with_sizes": (X, [1, 3, 1], 1),
    "squeeze.dim": (Data(3, 1, 5), 1),
    "squeeze.dims": (Data(1, 3, 1), [0, 1, -1]),
    "topk": (CUBE, 2),
    "upsample_bilinear2d.vec": (IMAGE, [5, 11], False, None),
    "upsample_nearest2d.vec": (IMAGE, None, [1.5, 2.0]),
    "var.correction": (CUBE, [1], {"correction": 0.5}),
    "view": (CUBE, [5, -1]),
    "where.self": (MASK, X, ROW),
}

# What is compared, where PyTorch leaves part of the result unspecified or vkc leaves it out.
_SPECIFIED_PART = {
    "empty.memory_format": lambda result: result.fill_(1),
    "empty_strided": lambda result: result.fill_(1),
    "topk": lambda result: result[0],
    "_embedding_bag": lambda result: result[0],
    "native_dropout": lambda result: result[0],
    # A number has no element type to compare.
    "_local_scalar_dense": lambda result: torch.ones(2) * result,
}


def overload(name):
    packet, _, variant = name.partition(".")
    return getattr(getattr(aten, packet), variant or "default")


def case_for(name, dtype):
    def concrete(leaf):
        return leaf.make(dtype) if isinstance(leaf, Data) else dtype if leaf is DTYPE else leaf

    leaves, spec = pytree.tree_flatten(pytree.tree_map(concrete, SAMPLES[name]))
    places = [i for i, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]

    def body(*tensors):
        given = dict(zip(places, tensors, strict=True))
        arguments = pytree.tree_unflatten([given.get(i, x) for i, x in enumerate(leaves)], spec)
        keywords = arguments[-1] if isinstance(arguments[-1], dict) else {}
        result = overload(name)(*arguments[: -1 if keywords else None], **keywords)
        return _SPECIFIED_PART.get(name, lambda whole: whole)(result)

    return Case(body, *(leaves[i] for i in places))
