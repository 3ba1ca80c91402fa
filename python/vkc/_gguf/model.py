"""Builds a file's model in transformers, and gives it the file's tensors."""

from __future__ import annotations

import warnings
from typing import Any

import gguf
import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.utils import parametrize
from transformers.initialization import no_init_weights

from vkc._error import Error
from vkc._gguf.architectures import ARCHITECTURES, Architecture, settings_of
from vkc._gguf.file import File
from vkc._gguf.formats import FORMATS, blocks_of
from vkc._gguf.packed import Dequantize, Widen
from vkc._gguf.tokenizer import stop_tokens

_HALVES = {"F16": torch.float16, "BF16": torch.bfloat16}
_EMBEDDING, _OUTPUT = "token_embd.weight", "output.weight"


def model_of(file: File) -> Any:
    if file.architecture not in ARCHITECTURES:
        raise file.error(
            f"its architecture, '{file.architecture}', is not one of {', '.join(ARCHITECTURES)}; "
            "export the model from its Hugging Face folder, and compile it with --bits"
        )
    architecture = ARCHITECTURES[file.architecture]
    model = _empty_model(file, architecture)
    # Llama 3's scaling comes as a divisor of each frequency.
    if divisors := file.tensors.pop("rope_freqs.weight", None):
        for frequencies in {id(x): x for x in model.model.rotary_emb.buffers()}.values():
            frequencies /= torch.tensor(divisors.data)
    _Filler(file, architecture, model).fill()
    model.generation_config.eos_token_id = stop_tokens(file) or None
    return model.eval()


def _empty_model(file: File, architecture: Architecture) -> Any:
    """Its weights take no memory, since nothing touches them before they are replaced."""
    if _EMBEDDING not in file.tensors:
        raise file.error("it has no weights, only a vocabulary; give the model's own file")
    try:
        if file.setting("block_count") > len(file.tensors):
            raise ValueError("it has more layers than tensors")
        config = transformers.AutoConfig.for_model(
            architecture.model_type, **settings_of(file, architecture)
        )
        with no_init_weights():
            return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32)
    except Error:
        raise
    except Exception as error:
        raise file.error(f"its settings describe no {file.architecture} model: {error}") from error


class _Filler:
    def __init__(self, file: File, architecture: Architecture, model: Any) -> None:
        self.file, self.architecture, self.model = file, architecture, model
        # By the file's name: what is stored, and the module that makes floats of it, if any.
        self.loaded: dict[str, tuple[Tensor, nn.Module | None]] = {}
        self.widened: set[str] = set()

    def fill(self) -> None:
        kind = next(
            k for k, name in gguf.MODEL_ARCH_NAMES.items() if name == self.file.architecture
        )
        names = gguf.get_tensor_name_map(kind, self.model.config.num_hidden_layers)
        for path, empty in list(self.model.named_parameters(remove_duplicate=False)):
            name = names.get_name(path, try_suffixes=(".weight", ".bias")) or path
            if name == _OUTPUT and name not in self.file.tensors:
                name = _EMBEDDING
            if name not in self.loaded:
                self.loaded[name] = self.load(name, empty.shape)
            stored, decoder = self.loaded[name]
            owner, _, attribute = path.rpartition(".")
            module = self.model.get_submodule(owner)
            setattr(module, attribute, stored)
            if decoder is not None:
                parametrize.register_parametrization(module, attribute, decoder, unsafe=True)
        if unused := self.file.tensors.keys() - self.loaded.keys():
            raise self.file.error(
                f"transformers' model has no place for its tensor '{min(unused)}'"
            )
        if self.widened:
            warnings.warn(
                f"{self.file.path} has weights in {', '.join(sorted(self.widened))}, which vkc "
                "cannot keep packed, so they are now float32; --bits would pack them anew",
                stacklevel=4,
            )

    def load(self, name: str, shape: torch.Size) -> tuple[Tensor, nn.Module | None]:
        if name not in self.file.tensors:
            raise self.file.error(f"it lacks the tensor '{name}'")
        tensor = self.file.tensors[name]
        found = tensor.shape.tolist()[::-1]
        if [size for size in found if size != 1] != [size for size in shape if size != 1]:
            raise self.file.error(
                f"its tensor '{name}' has the shape {found}, but its settings need {list(shape)}"
            )
        data, kind = self.in_order(name, tensor.data), tensor.tensor_type
        is_matrix = len(shape) == 2 and found == list(shape)
        if is_matrix and kind.name in FORMATS:
            blocks = blocks_of(data, kind)
            return _frozen(Dequantize.packed(blocks)), Dequantize(blocks)
        if is_matrix and kind.name in _HALVES:
            return _frozen(torch.tensor(data.view(np.int16)).view(_HALVES[kind.name])), Widen()
        if is_matrix and kind.name != "F32":
            self.widened.add(kind.name)
        try:
            floats = torch.tensor(gguf.dequantize(data, kind)).reshape(shape)
        except NotImplementedError as error:
            raise self.file.error(f"its tensor '{name}' is {kind.name}, an unknown type") from error
        if name.endswith("norm.weight"):
            floats -= self.architecture.norm_offset
        return _frozen(floats), None

    def in_order(self, name: str, rows: NDArray[Any]) -> NDArray[Any]:
        """Blocks lie within rows, so moving rows changes none."""
        if not self.architecture.interleaves or name.split(".")[-2] not in ("attn_q", "attn_k"):
            return rows
        pairs = rows.reshape(-1, self.model.config.head_dim // 2, 2, *rows.shape[1:])
        return pairs.swapaxes(1, 2).reshape(rows.shape)


def _frozen(tensor: Tensor) -> Tensor:
    return nn.Parameter(tensor, requires_grad=False)
