"""Gets an exported program from a module or a .pt2 file."""

from __future__ import annotations

import dataclasses
import os
import warnings
import zipfile
from collections.abc import Mapping
from typing import Any
from unittest import mock

import torch
from torch import nn
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from vkc._error import Error
from vkc._exporter.failures import quietly
from vkc._exporter.scalars import with_known_scalars
from vkc._exporter.tracing import trace

_PLAIN_LEAVES = (torch.Tensor, torch.SymInt, torch.SymFloat, torch.SymBool, int, float, str)


def capture(module: nn.Module, example_inputs: Any, dynamic_shapes: Any) -> ExportedProgram:
    _check_mode(module)
    args: tuple[Any, ...] = ()
    kwargs = {}
    if isinstance(example_inputs, Mapping):
        kwargs = dict(example_inputs)
    elif isinstance(example_inputs, tuple | list):
        args = tuple(example_inputs)
    elif isinstance(example_inputs, torch.Tensor):
        args = (example_inputs,)
    else:
        raise Error(
            "example_inputs must be a tuple of arguments or a dict of keywords, "
            f"not {type(example_inputs).__name__}"
        )
    # Given one tensor twice, torch.export would read both inputs from one of them.
    args, kwargs = pytree.tree_map_only(torch.Tensor, lambda x: x.detach().clone(), (args, kwargs))
    with (
        module.register_forward_hook(lambda _module, _inputs, result: _plain(result, "result")),
        mock.patch("torch.manual_seed", _warn_of_seeding),
        quietly(),
    ):
        return with_known_scalars(module, lambda: trace(module, args, kwargs, dynamic_shapes))


def load_program(path: str | os.PathLike[str]) -> ExportedProgram:
    try:
        with open(path, "rb") as file:
            if not zipfile.is_zipfile(file):
                raise Error(f"{path} is not a whole .pt2 archive; save one with torch.export.save")
            file.seek(0)
            return torch.export.load(file)
    except Error:
        raise
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from error
    except Exception as error:
        raise Error(f"{path} is not a program from torch.export.save: {error}") from error


def _warn_of_seeding(_seed: int) -> torch.Generator:
    warnings.warn(
        "the model calls torch.manual_seed, which a bundle does not repeat, so each run draws new "
        "numbers; keep numbers that must not change in a buffer",
        stacklevel=2,
    )
    return torch.default_generator


def _check_mode(module: nn.Module) -> None:
    """Training mode is an error where it is known to change the answer, and else a warning.

    Dropout within a model that is otherwise in eval mode is meant, as in Monte Carlo dropout.
    """
    training = {name: part for name, part in module.named_modules() if _is_training(part)}
    advice = f"{type(module).__name__} is in training mode; call eval() on it before exporting"
    drops = [name for name, x in training.items() if isinstance(x, nn.modules.dropout._DropoutNd)]
    for name, part in training.items():
        if isinstance(part, nn.modules.batchnorm._NormBase) or (name in drops and "" in training):
            raise Error(f"{advice} ({name or 'it'} is a {type(part).__name__})")
    if "" in training:
        warnings.warn(advice, stacklevel=5)
    elif drops:
        warnings.warn(
            f"{drops[0]} is in training mode, so each run drops at random; call eval() on it "
            "unless that is meant",
            stacklevel=5,
        )


def _is_training(module: nn.Module) -> bool:
    # A traced graph has its mode built in, and has no eval() to call.
    return module.training and not isinstance(module, torch.fx.GraphModule)


def _plain(result: Any, name: str) -> Any:
    """The result in containers that torch.export knows, with the names of its fields kept."""
    if isinstance(result, Mapping):
        return {key: _plain(value, str(key)) for key, value in result.items()}
    if dataclasses.is_dataclass(result):
        fields = dataclasses.fields(result)
        return _plain({field.name: getattr(result, field.name) for field in fields}, name)
    if hasattr(result, "_asdict"):
        return _plain(result._asdict(), name)
    if isinstance(result, tuple | list):
        return [_plain(value, name) for value in result]
    if result is None or isinstance(result, _PLAIN_LEAVES) or not pytree.tree_is_leaf(result):
        return result
    warnings.warn(f"the output '{name}', a {type(result).__name__}, is left out", stacklevel=1)
    return None
