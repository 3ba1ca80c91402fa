"""Exports the test models with ExecuTorch: make_fixtures.py FOLDER [NAME...].

Run it in the environment that has the `executorch` package. Beside each NAME.pte it writes
NAME.npz: the inputs of some runs, and what eager PyTorch gave. With no names it makes them all.
"""

import copy
import json
import logging
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pte_models as models
import pte_operators as operators
import torch
from executorch import exir
from executorch.backends.vulkan.partitioner.vulkan_partitioner import VulkanPartitioner
from executorch.backends.vulkan.serialization.vulkan_graph_builder import VkGraphBuilder
from executorch.backends.vulkan.utils import is_param_node
from executorch.exir.backend.backend_api import to_backend
from executorch.exir.passes import MemoryPlanningPass
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from torch.export import Dim, export

aten = torch.ops.aten


def record(path, runs):
    """Each run is a method's name, the eager model and its inputs."""
    arrays = {"methods": np.array([method for method, _, _ in runs])}
    for run, (_, model, inputs) in enumerate(runs):
        outputs = torch.utils._pytree.tree_leaves(model(*inputs))
        arrays |= {f"{run}.input{i}": np.asarray(x) for i, x in enumerate(inputs)}
        arrays |= {f"{run}.output{i}": np.array(x) for i, x in enumerate(outputs)}
    np.savez_compressed(path.with_suffix(".npz"), **arrays)


def write(path, programs, partitioner=None, constants=None, **backend):
    edge = exir.to_edge_transform_and_lower(
        programs,
        partitioner=[partitioner] if partitioner else None,
        constant_methods=constants,
        compile_config=exir.EdgeCompileConfig(_check_ir_validity=False),
    )
    program = edge.to_executorch(exir.ExecutorchBackendConfig(**backend))
    path.write_bytes(program.buffer)
    return program


def convert(path, make, vulkan=None, dynamic=None, more_inputs=lambda: [], **options):
    """`vulkan` is the partitioner's options, or None to delegate nothing."""
    model, inputs = make()
    program = export(copy.deepcopy(model), inputs, dynamic_shapes=dynamic)
    partitioner = None if vulkan is None else VulkanPartitioner(vulkan)
    record(path, [("forward", model, x) for x in [inputs, *more_inputs()]])
    return write(path, program, partitioner, **options)


def rare(path):
    """With no partitioner to hold operators back, and keeping some that are usually decomposed."""
    model, inputs = operators.rare()
    whole = aten.ones, aten.ones_like, aten.zeros, aten.zeros_like, aten.max_pool2d
    config = exir.EdgeCompileConfig(
        _check_ir_validity=False, _skip_dim_order=True, preserve_ops=[op.default for op in whole]
    )
    edge = exir.to_edge(export(model, inputs), compile_config=config)
    path.write_bytes(to_backend("VulkanBackend", edge.exported_program(), []).buffer())
    record(path, [("forward", model, inputs)])


def undecomposed(path):
    model, inputs = operators.undecomposed()
    whole = aten.glu, aten.logit, aten.roll, aten.pixel_unshuffle, aten.narrow_copy, aten.stack
    kept = [op.default for op in whole] + [aten.rsub.Scalar, aten.split.Tensor, aten.unbind.int]
    config = exir.EdgeCompileConfig(_check_ir_validity=False, preserve_ops=kept)
    edge = exir.to_edge(export(model, inputs), compile_config=config)
    path.write_bytes(edge.to_executorch().buffer)
    record(path, [("forward", model, inputs)])


def external(path, vulkan):
    """The delegate's weights are spread over several files."""
    if vulkan is not None:
        vulkan = {"external_constants_max_data_bytes": 600}
    program = convert(path, models.small_cnn, vulkan, external_constants=vulkan is None)
    with tempfile.TemporaryDirectory() as folder:
        program.write_tensor_data_to_file(folder)
        for i, file in enumerate(sorted(Path(folder).iterdir())):
            path.with_suffix(f".{i}.ptd").write_bytes(file.read_bytes())


def embedded(path):
    """As older releases wrote it, with the weights inside the delegate's blob."""

    def keep_in_blob(builder, node):
        if not is_param_node(builder.program, node):
            return -1
        builder.const_tensors.append(builder.get_param_tensor(node).contiguous())
        return len(builder.const_tensors) - 1

    with mock.patch.object(VkGraphBuilder, "maybe_add_constant_tensor", keep_in_blob):
        convert(path, models.small_cnn, vulkan={})


def channels_last(path):
    def make():
        model, (x,) = models.small_cnn()
        layout = torch.channels_last
        return model.to(memory_format=layout), (x.contiguous(memory_format=layout),)

    convert(path, make)


def accumulator(path, start=0.0, **options):
    def make():
        return models.Accumulator(start), (torch.randn(2, 3),)

    convert(path, make, more_inputs=lambda: [(torch.randn(2, 3),) for _ in range(2)], **options)


def methods(path):
    model, x = models.Accumulator(), torch.randn(2, 3)
    both = {"add": model, "peek": models.Peek(model)}
    write(
        path,
        {name: export(copy.deepcopy(method), (x,)) for name, method in both.items()},
        constants={"get_width": 3, "get_name": "sum"},
        memory_planning_pass=MemoryPlanningPass(share_mutable_buffers=True),
        emit_mutable_buffer_names=True,
    )
    record(path, [(name, both[name], (x + i,)) for i, name in enumerate([*both, *both])])


def xnnpack(path):
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

    write(path, export(*models.small_cnn()), XnnpackPartitioner())


def branches(path, vulkan):
    """The runs take each of the three ways."""

    def forward(m, x):
        def loud(x):
            y = torch.cond(x.mean() > 2, lambda x: m.layer(x), torch.sin, (x,))
            return y.view(3, 2) * 2, x.sum(0)

        y, z = torch.cond(x.sum() > 0, loud, lambda x: (x.view(3, 2).exp(), x[0] - 1), (x,))
        return y.view(6) + 1, z

    def make():
        return models.Function(forward, layer=torch.nn.Linear(3, 3)), (torch.rand(2, 3),)

    convert(path, make, vulkan, more_inputs=lambda: [(torch.rand(2, 3) + n,) for n in (3, -3)])


def loop(path):
    model = models.Function(lambda _, x: torch._higher_order_ops.map(torch.sin, x))
    write(path, export(model, (torch.randn(3, 2),)))


def training(path):
    model = models.Function(lambda _, grad, x: torch.ops.et_vk.linear_dW(grad, x))
    write(path, export(model, (torch.randn(4, 4), torch.randn(4, 8))), VulkanPartitioner())


def llama(path, vulkan, mode):
    """ExecuTorch's own recipe. The runs are a prompt, then each token that eager PyTorch picks."""
    from executorch.examples.models.llama import export_llama_lib as recipe
    from executorch.examples.models.llama.llama_transformer import construct_transformer
    from executorch.examples.models.llama.model_args import ModelArgs
    from executorch.extension.llm.export.config.llm_config import LlmConfig

    params = {"dim": 64, "n_layers": 2, "n_heads": 4, "n_kv_heads": 2, "vocab_size": 96}
    params |= {"hidden_dim": 96, "multiple_of": 32, "norm_eps": 1e-5}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "params.json").write_text(json.dumps(params))
        weights = construct_transformer(ModelArgs(**params)).state_dict()
        weights = {
            k: w * 3 if w.dim() == 2 else torch.rand_like(w) + 0.5 for k, w in weights.items()
        }
        torch.save(weights, Path(folder, "weights.pth"))
        flags = f"-c {folder}/weights.pth -p {folder}/params.json -d fp32 -kv"
        flags += f" -qmode {mode} -G 32" if mode else ""
        flags += " --use_sdpa_with_kv_cache -E 4,32 --max_seq_length 16 --max_context_length 32"
        flags += f" -n {path}" + " -V" * vulkan
        config = LlmConfig.from_args(recipe.build_args_parser().parse_args(flags.split()))
        recipe.export_llama(config)
        eager = recipe._prepare_for_llama_export(config).model

    def model(tokens, position):
        return eager(tokens, {"input_pos": position})

    runs, tokens, position = [], torch.tensor([[5, 17, 80, 3, 41]]), 0
    for _ in range(12):
        runs.append(("forward", model, (tokens, torch.tensor([position]))))
        position += tokens.shape[1]
        tokens = model(*runs[-1][2]).argmax(-1).view(1, 1)
    record(path, runs)


def recipes():
    batch, length, side = Dim("batch", max=3), Dim("length", max=12), Dim.AUTO(max=20)
    both_ways = {name: partial(convert, make=make) for name, make in models.MODELS.items()}
    both_ways |= {
        "elementwise": partial(convert, make=operators.elementwise),
        "movement": partial(convert, make=operators.movement),
        "layers": partial(convert, make=operators.layers),
        "sizes": partial(
            convert,
            make=operators.sizes,
            dynamic=(({0: Dim.AUTO(min=4, max=9)},),),
            more_inputs=lambda: [(torch.randn(n, 6),) for n in (4, 9)],
        ),
        "external": external,
        "branches": branches,
        "accumulator": accumulator,
        "cnn_dynamic": partial(
            convert,
            make=models.small_cnn,
            dynamic=({2: side, 3: side},),
            more_inputs=lambda: [(torch.randn(1, 3, *size),) for size in [(20, 20), (8, 17)]],
        ),
        "bert_dynamic": partial(
            convert,
            make=models.bert,
            dynamic=(({0: batch, 1: length},) * 2,),
            more_inputs=lambda: [models.bert_inputs(3, 12), models.bert_inputs(1, 4)],
        ),
    }
    made = {}
    for name, recipe in both_ways.items():
        options = {"require_dynamic_shapes": "dynamic" in name}
        made[f"{name}-vulkan"] = partial(recipe, vulkan=options)
        made[f"{name}-portable"] = partial(recipe, vulkan=None)
    return made | {
        "custom-vulkan": partial(convert, make=operators.custom, vulkan={}),
        "weights-vulkan": partial(convert, make=operators.quantized_weights, vulkan={}),
        "int8-vulkan": partial(convert, make=operators.static_int8, vulkan={}),
        "kernels-portable": partial(convert, make=operators.cpu_kernels),
        "quantized-portable": partial(convert, make=operators.quantized_kernels),
        "undecomposed-portable": undecomposed,
        "cnn-fp16": partial(convert, make=models.small_cnn, vulkan={"force_fp16": True}),
        "cnn-embedded": embedded,
        "cnn-channels_last": channels_last,
        "accumulator-aliased": partial(accumulator, vulkan={"alias_buffer_mutations": True}),
        "accumulator-initialized": partial(
            accumulator, start=1.5, passes=[InitializedMutableBufferPass(["total"])]
        ),
        "rare-vulkan": rare,
        "cache-vulkan": partial(convert, make=operators.cache_update, vulkan={}),
        "repeated-vulkan": partial(convert, make=operators.repeated_output, vulkan={}),
        "llama_4w-vulkan": partial(llama, vulkan=True, mode="4w"),
        "llama_8da4w-vulkan": partial(llama, vulkan=True, mode="8da4w"),
        "llama-portable": partial(llama, vulkan=False, mode=None),
        "refused-scales": partial(llama, vulkan=False, mode="4w"),
        "methods": methods,
        "refused-xnnpack": xnnpack,
        "refused-loop": loop,
        "refused-training": training,
    }


def main():
    folder, known = Path(sys.argv[1]), recipes()
    folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    for name in sys.argv[2:] or known:
        torch.manual_seed(0)
        with torch.no_grad():
            known[name](folder / f"{name}.pte")


if __name__ == "__main__":
    main()
