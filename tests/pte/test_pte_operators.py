"""Each operator that ExecuTorch's Vulkan exporter can write gives what eager PyTorch gives."""

import json
import re
import struct
from pathlib import Path

import pytest
from pte_files import compiled, pte, replay

from vkc._cli import run_cli

ATEN = """
abs bitwise_not clamp cos exp gelu hardshrink hardswish hardtanh leaky_relu log10 neg relu round
rsqrt sigmoid sin sqrt tanh add.Tensor sub.Tensor mul.Tensor div.Tensor div.Tensor_mode
pow.Tensor_Tensor minimum eq.Tensor lt.Tensor le.Tensor gt.Tensor ge.Tensor bitwise_and.Tensor
bitwise_or.Tensor logical_and logical_or pow.Tensor_Scalar eq.Scalar ne.Scalar lt.Scalar le.Scalar
gt.Scalar ge.Scalar where.self _to_copy mm bmm addmm linear _weight_int8pack_mm convolution
avg_pool2d max_pool2d max_pool2d_with_indices upsample_nearest2d.vec upsample_bilinear2d.vec
grid_sampler_2d pixel_shuffle sum.dim_IntList mean.dim amax amin argmax argmin _softmax _log_softmax
native_layer_norm native_group_norm _native_batch_norm_legit_no_training view_copy clone permute
permute_copy squeeze_copy.dims unsqueeze_copy expand_copy cat split_with_sizes_copy
slice_copy.Tensor select_copy.int flip repeat constant_pad_nd unfold_copy embedding gather
index.Tensor index_select arange.start_step full full_like ones ones_like zeros zeros_like
scalar_tensor
"""
ET_VK = """
prepack select_as_symint conv_with_clamp rms_norm sdpa apply_rotary_emb apply_rotary_emb_hf
apply_rotary_emb_interleaved grid_priors linear_q4gsw linear_dq8ca_q4gsw embedding_q4gsw
linear_qcs4w linear_q8ta_q8csw q8ta_add q8ta_relu q8ta_pixel_shuffle q8ta_linear q8ta_linear_gemv
q8ta_conv2d q8ta_conv2d_pw q8ta_conv2d_dw q8ta_conv2d_transposed
"""
OTHERS = """
sym_size.int add sub mul floordiv dim_order_ops._to_dim_order_copy.default
quantized_decomposed.quantize_per_tensor.default quantized_decomposed.dequantize_per_tensor.default
torchao.choose_qparams_affine.default sdpa_with_kv_cache.default update_cache.default
llama.custom_sdpa.default
"""
NAMES = OTHERS.split() + [
    f"{space}.{name}" + ("" if "." in name else ".default")
    for space, names in (("aten", ATEN), ("et_vk", ET_VK))
    for name in names.split()
]

GROUPS = ("elementwise", "movement", "layers", "sizes", "branches")
FILES = [f"{group}-{way}" for group in GROUPS for way in ("vulkan", "portable")]
FILES += [
    "custom-vulkan",
    "weights-vulkan",
    "int8-vulkan",
    "kernels-portable",
    "quantized-portable",
    "undecomposed-portable",
    "rare-vulkan",
    "cache-vulkan",
    "repeated-vulkan",
]


@pytest.mark.parametrize("name", FILES)
def test_operators(name, tmp_path):
    replay(name, compiled(name, tmp_path, dynamic="0:0" if "sizes" in name else None))


def test_each_name_is_in_a_tested_file_or_explained():
    tested = b"".join(
        pte(name).read_bytes() for name in [*FILES, "llama_4w-vulkan"] if "vulkan" in name
    )
    absent = {name for name in NAMES if struct.pack("<I", len(name)) + name.encode() not in tested}
    page = (Path(__file__).parents[2] / "docs" / "executorch.md").read_text()
    rows = re.findall(r"^\| (`.*?) \|", page.partition("### Names that are never written")[2], re.M)
    assert len(set(NAMES)) == 130
    assert absent == {name for row in rows for name in re.findall("`(.*?)`", row)}


def test_four_bit_weights_stay_four_bits(tmp_path):
    ir = run_cli("opt", str(pte("llama_4w-vulkan")), "--passes=fold_constants,fuse")
    assert "i4[96,64]" in ir.replace(" ", "")
    assert "f32[96,64]" not in ir.replace(" ", "")


def test_inspect_and_verify():
    path = str(pte("cnn_dynamic-vulkan"))
    (method,) = json.loads(run_cli("inspect", path, "--json", "--dynamic=0:2=height"))["methods"]
    assert [str(size) for size in method["inputs"][0]["shape"]] == ["1", "3", "height", "20"]
    run_cli("verify", path, "--dynamic=0:2", "--subgroup-size=0")
