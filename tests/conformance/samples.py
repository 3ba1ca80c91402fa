"""The samples of PyTorch's OpInfo database, as cases, and how each is judged."""

import random
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

from e2e.harness import Case, eager

DTYPES = {"float32": torch.float32, "int32": torch.int32, "int64": torch.int64, "bool": torch.bool}
MAX_SAMPLES = 12

ENTRIES = {".".join(filter(None, (entry.name, entry.variant_test_name))): entry for entry in op_db}

# Every result is held to the tolerance of its type in e2e/harness.py, but for these entries.

# Their values cannot be PyTorch's, unless a sample turns the randomness off.
RANDOM = {
    *(["bernoulli", "cauchy", "exponential", "geometric", "log_normal", "multinomial", "uniform"]),
    *(["normal", "normal.in_place", "normal.number_mean"]),
    *(["rand_like", "randint", "randint_like", "randn", "randn_like"]),
    *(f"nn.functional.dropout{rank}" for rank in ("", "2d", "3d")),
    "nn.functional.alpha_dropout",
    "nn.functional.feature_alpha_dropout.with_train",
    "nn.functional.multi_head_attention_forward",
    "nn.functional.rrelu",
}
# The contents of the result are unspecified.
_UNINITIALISED = (
    "empty",
    "empty_like",
    "empty_permuted",
    "empty_strided",
    "new_empty",
    "new_empty_strided",
)
# Which of several equal elements the positions name is unspecified, so the values are compared.
_ANY_OF_TIES = ("topk", "kthvalue", "median")
# Terms in the hundreds cancel, and PyTorch's float32 rounding alone takes half of the tolerance.
_ORACLE_IN_FLOAT64 = ("nn.functional.conv_transpose3d",)


def _case(name, sample):
    """Every tensor of the sample becomes an input of the graph."""
    leaves, spec = pytree.tree_flatten(
        (sample.input, tuple(sample.args), sample.kwargs), is_leaf=lambda x: type(x) is torch.Size
    )
    places = [i for i, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]

    def body(*tensors):
        given = dict(zip(places, tensors, strict=True))
        filled = [given.get(i, leaf) for i, leaf in enumerate(leaves)]
        first, args, kwargs = pytree.tree_unflatten(filled, spec)
        result = ENTRIES[name].op(first, *args, **kwargs)
        if name in _UNINITIALISED:
            return result.fill_(1)
        if name in _ANY_OF_TIES and not isinstance(result, torch.Tensor):
            return _through_positions(first, result, args, kwargs)
        return pytree.tree_leaves(result)

    return Case(body, *(leaves[i].detach().clone() for i in places))


def _through_positions(x, result, args, kwargs):
    """The values, and the elements that the positions name."""
    values, positions = result
    place = 0 if isinstance(result, torch.return_types.median) else 1
    dim = args[place] if len(args) > place else kwargs.get("dim", -1)
    if positions.dim() < x.dim():
        positions = positions.unsqueeze(dim)
    return values, x.gather(dim, positions)


def _expected(name, case):
    if name in _ORACLE_IN_FLOAT64 and case.inputs[0].dtype == torch.float32:
        return [result.float() for result in eager(case, [x.double() for x in case.inputs])]
    return eager(case, case.inputs)


def cases_of(name, dtype):
    """Up to MAX_SAMPLES seeded samples that eager PyTorch takes, as {number: (case, results)}."""
    entry = ENTRIES[name]
    if DTYPES[dtype] not in entry.supported_dtypes("cpu"):
        return {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.manual_seed(0)
        samples = list(enumerate(entry.sample_inputs("cpu", DTYPES[dtype], requires_grad=False)))
        random.Random(f"{name} {dtype}").shuffle(samples)
        chosen = {}
        for number, sample in samples:
            try:
                case = _case(name, sample)
                chosen[number] = (case, _expected(name, case))
            except Exception:
                continue
            if len(chosen) == MAX_SAMPLES:
                break
    return dict(sorted(chosen.items()))
