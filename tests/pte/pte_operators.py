"""Models that between them hold every operator that ExecuTorch's Vulkan exporter can write.

Each function gives a model and its inputs. Those for the custom operators need ExecuTorch.
"""

import torch
import torch.nn.functional as F
from pte_models import Function
from torch import nn


def elementwise():
    def forward(_, x, y, n):
        p, q, positive = x > 0, y < 0.5, x.abs() + 0.5
        return (
            *(f(x) for f in (torch.cos, torch.sin, torch.exp, torch.neg, torch.tanh, torch.round)),
            *(f(x) for f in (F.gelu, F.hardshrink, F.hardswish, F.hardtanh, F.relu, F.sigmoid)),
            *(f(positive) for f in (torch.log10, torch.sqrt, torch.rsqrt)),
            *(f(x, y) for f in (torch.mul, torch.div, torch.minimum, torch.eq, torch.lt)),
            *(f(x, y) for f in (torch.le, torch.gt, torch.ge)),
            *(f(x, 1.0) for f in (torch.eq, torch.ne, torch.le, torch.ge)),
            *(f(p, q) for f in (torch.bitwise_and, torch.bitwise_or)),
            *(f(p, q) for f in (torch.logical_and, torch.logical_or)),
            ~p,
            F.gelu(x, approximate="tanh"),
            F.leaky_relu(x, 0.2),
            x.clamp(min=-0.5),
            torch.add(x, y, alpha=2),
            x - y,
            torch.div(x, y, rounding_mode="trunc"),
            torch.div(x, y, rounding_mode="floor"),
            positive**y,
            x**3,
            torch.where(p, x, y),
            x * n,
            n.float(),
            # The literal 1 is stored once, as the float above.
            x.unsqueeze(1),
        )

    x, y = torch.randn(2, 3, 5) * 2
    # ExecuTorch's own kernel calls the second pair equal.
    x[0, :2], y[0, :2] = 1, torch.tensor([1, 1 + 2e-6])
    return Function(forward), (x, y, torch.randint(-5, 5, (3, 5), dtype=torch.int32))


def movement():
    def forward(m, x, ids):
        rows = x.view(6, 5)
        return (
            x.permute(2, 0, 1),
            x[:1].squeeze(0),
            x[:, :1].expand(2, 4, 5),
            torch.cat([x, x * 2], 1),
            *x.split([2, 3], 2),
            x[:, 1:, ::2],
            x[1],
            x.flip(0, 2),
            x.repeat(1, 2, 1),
            F.pad(x, (1, 2), value=3.0),
            x.unfold(2, 3, 2),
            m.table(ids),
            rows.gather(1, ids.view(1, 4)),
            x.view(30)[ids],
            rows.index_select(0, ids),
            torch.arange(1, 11, 2) + x,
            torch.full((5,), 2.5) + x,
            torch.full_like(x, 1.5) + x,
            torch.ones(5) + x,
            torch.ones_like(x) + x,
            torch.zeros(5) - x,
            torch.zeros_like(x) - x,
            torch.scalar_tensor(4.0) * x,
        )

    inputs = torch.randn(2, 3, 5), torch.tensor([4, 0, 2, 2])
    return Function(forward, table=nn.Embedding(5, 3)), inputs


def layers():
    def forward(m, x, grid, a):
        return (
            m.convolution(x),
            m.clamped(x),
            m.transposed(x),
            F.avg_pool2d(x, 2),
            F.max_pool2d(x, 3, 2, 1),
            *F.max_pool2d(x, 2, return_indices=True),
            F.interpolate(x, scale_factor=2.0),
            F.interpolate(x, size=(7, 9), mode="bilinear"),
            F.grid_sample(x, grid, padding_mode="border", align_corners=True),
            F.pixel_shuffle(x, 2),
            m.batch_norm(x),
            m.group_norm(x),
            m.layer_norm(x),
            *(f(x, 1, keepdim=True) for f in (torch.sum, torch.mean, torch.amax, torch.amin)),
            *(f(a, -1) for f in (torch.argmax, torch.argmin, F.softmax, F.log_softmax)),
            m.linear(a),
            a @ a.sin().T,
            torch.addmm(a[0, :3], a, a.cos().T),
            x[0] @ x[0].transpose(1, 2),
        )

    model = Function(
        forward,
        convolution=nn.Conv2d(4, 6, 3, groups=2),
        clamped=nn.Sequential(nn.Conv2d(4, 3, 3, padding=1), nn.Hardtanh(-0.2, 0.3)),
        transposed=nn.Sequential(nn.ConvTranspose2d(4, 3, 3, 2), nn.ReLU()),
        batch_norm=nn.BatchNorm2d(4),
        group_norm=nn.GroupNorm(2, 4),
        layer_norm=nn.LayerNorm(7),
        linear=nn.Linear(5, 7),
    )
    return model, (torch.randn(1, 4, 5, 7), torch.randn(1, 3, 2, 2), torch.randn(3, 5))


def rounded(x, scale, zero):
    decomposed = torch.ops.quantized_decomposed
    x = decomposed.quantize_per_tensor(x, scale, zero, -128, 127, torch.int8)
    return decomposed.dequantize_per_tensor(x, scale, zero, -128, 127, torch.int8)


def rare():
    def forward(_, x, a, n):
        levels = torch.ops.quantized_decomposed.quantize_per_tensor(
            x, 0.03, 5, -128, 127, torch.int8
        )
        return (
            F.hardshrink(a),
            F.max_pool2d(x, 2),
            n.float(),
            a @ a,
            torch.addmm(a[0], a, a, beta=0.5, alpha=2),
            torch.ones(3) + a,
            torch.ones_like(a) + a,
            torch.zeros(3) - a,
            torch.zeros_like(a) - a,
            torch.where(a > 0, a, 4.0),
            torch.ops.et_vk.q8ta_pixel_shuffle(levels, 0.0291, 5, 1 / 0.0331, -3, 2),
        )

    inputs = torch.randn(1, 16, 3, 5), torch.randn(3, 3), torch.arange(3, dtype=torch.int32)
    return Function(forward), inputs


def repeated_output():
    """The delegate lists the sine once, and its call twice."""

    def forward(_, x):
        sine = x.sin()
        return sine, x.sum(1), sine.clone()

    return Function(forward), (torch.randn(2, 3),)


def cache_update():
    from executorch.extension.llm.custom_ops import custom_ops  # noqa: F401

    def forward(m, rows):
        torch.ops.llama.update_cache(rows.sin(), m.cache, 1)
        return m.cache.cos()

    model = Function(forward)
    model.register_buffer("cache", torch.randn(1, 5, 2, 4))
    return model, (torch.randn(1, 2, 2, 4),)


def sizes():
    def forward(_, x):
        n = x.shape[0]
        doubled = torch.cat([x, x.sin()])
        return (
            doubled[: n + 1] * 2,
            doubled[: n - 1] * 2,
            doubled[: n // 2 + 1] * 2,
            x.view(n * 3, 2) * 2,
        )

    return Function(forward), (torch.randn(5, 6),)


def custom():
    """The oracle for these is their definition in PyTorch, which ExecuTorch registers."""
    et_vk = torch.ops.et_vk

    def forward(m, q, k, mask, ids):
        heads = q.transpose(1, 2)
        return (
            *et_vk.apply_rotary_emb(q, k, m.table[:3, :8], m.table[3:6, :8]),
            *et_vk.apply_rotary_emb_hf(q, k, m.table, m.table.cos(), 2),
            *et_vk.apply_rotary_emb_hf(q, k, m.table[:, :8], m.table[:, 8:], 1),
            et_vk.apply_rotary_emb_interleaved(q[:, :, 0], m.table[:3].view(3, 8, 2)),
            et_vk.rms_norm(q, m.table[0], 1e-3),
            et_vk.sdpa(heads, heads.sin(), heads.cos()),
            et_vk.sdpa(heads, heads.sin(), heads.cos(), mask, 0.7),
            et_vk.grid_priors(mask[..., :2], 8, 0.5),
            et_vk.embedding_q4gsw(m.nibbles, m.scales, 16, ids, False),
            et_vk.embedding_q4gsw(m.nibbles, m.scales, 16, ids, True),
        )

    model = Function(
        forward,
        table=torch.randn(7, 16),
        nibbles=torch.randint(0, 256, (5, 16), dtype=torch.uint8),
        scales=torch.rand(5, 2),
    )
    q, k = torch.randn(1, 3, 4, 16), torch.randn(1, 3, 2, 16)
    return model, (q, k, torch.randn(1, 1, 3, 3), torch.tensor([[4, 0, 2]]))


def quantized_weights():
    """Spelled as the quantisers leave them, so that the exporter's own passes pack the weights."""
    torchao, decomposed = torch.ops.torchao, torch.ops.quantized_decomposed

    def grouped(weight, scales, zeros):
        return torchao.dequantize_affine(weight, [1, 8], scales, zeros, torch.int8, -8, 7)

    def per_channel(weight, scales, zeros):
        return decomposed.dequantize_per_channel(weight, scales, zeros, 0, -127, 127, torch.int8)

    def forward(m, x):
        block = [1, 16]
        scale, zero = torchao.choose_qparams_affine(
            x, "ASYMMETRIC", block, torch.int8, -128, 127, 1e-7, torch.float32, torch.int8
        )
        rounded = torchao.quantize_affine(x, block, scale, zero, torch.int8, -128, 127)
        rounded = torchao.dequantize_affine(rounded, block, scale, zero, torch.int8, -128, 127)
        return (
            F.linear(x, grouped(m.w0, m.s0, m.z0), m.b0),
            F.linear(rounded, grouped(m.w1, m.s1, m.z1), m.b1),
            F.linear(x, per_channel(m.w2, m.s2, m.z2)),
            F.linear(x, per_channel(m.w3, m.s3, m.z3)),
        )

    members = {}
    for i, (limit, groups) in enumerate([(8, (2,)), (8, (2,)), (8, ()), (127, ())]):
        members[f"w{i}"] = torch.randint(-limit, limit, (12, 16), dtype=torch.int8)
        members[f"s{i}"] = torch.rand(12, *groups) / limit
        members[f"z{i}"] = torch.zeros(12, *groups, dtype=torch.int8)
    return Function(forward, b0=torch.randn(12), b1=torch.randn(12), **members), (
        torch.randn(3, 16),
    )


def cpu_kernels():
    """ExecuTorch's own operators that no partitioner takes."""
    import executorch.kernels.quantized  # noqa: F401
    from executorch.exir.passes import _quant_patterns_and_replacements  # noqa: F401
    from executorch.extension.llm.custom_ops import custom_ops  # noqa: F401

    decomposed, attend = torch.ops.quantized_decomposed, torch.ops.llama.custom_sdpa

    def forward(m, ids, q, k, v, mask):
        return (
            decomposed.embedding_byte(m.signed, m.row_scales, None, -128, 127, ids),
            decomposed.embedding_byte(m.signed, m.scales, m.zeros, -128, 127, ids),
            decomposed.embedding_byte(m.unsigned, m.scales, m.zeros, 0, 255, ids),
            decomposed.dequantize_per_channel(
                m.signed, m.column_scales, m.column_zeros, 1, -128, 127, torch.int8
            )[ids],
            attend(q, k, v, 1, mask, 0.0, False),
            attend(q, k, v, 1, None, 0.0, False, 0.7),
        )

    model = Function(
        forward,
        signed=torch.randint(-128, 128, (5, 8), dtype=torch.int8),
        unsigned=torch.randint(0, 256, (5, 8), dtype=torch.uint8),
        scales=torch.rand(5, 2),
        zeros=torch.randint(-9, 9, (5, 2)).float(),
        row_scales=torch.rand(5),
        column_scales=torch.rand(8),
        column_zeros=torch.randint(-9, 9, (8,)),
    )
    q, k, v = torch.randn(1, 3, 4, 8), torch.randn(1, 6, 2, 8), torch.randn(1, 6, 2, 8)
    return model, (torch.tensor([[4, 0, 2]]), q, k, v, torch.randn(3, 6))


def undecomposed():
    """Portable kernels that `to_edge` decomposes unless it is told to keep them."""

    def forward(_, x):
        return (
            F.glu(x, 1),
            x.sigmoid().logit(),
            x.logit(0.1),
            x.roll((1, -2), (0, 2)),
            F.pixel_unshuffle(x, 2),
            x.narrow_copy(1, -3, 3),
            torch.rsub(x, 3, alpha=0.5),
            torch.stack([x, x.sin()], -1),
            *x.split(4, 2),
            *x.unbind(0),
        )

    return Function(forward), (torch.randn(2, 4, 6),)


def quantized_kernels():
    """The rest of ExecuTorch's quantised library. Where PyTorch has no eager form of an operator,
    ExecuTorch's kernel is the reference."""
    import executorch.kernels.quantized  # noqa: F401
    from executorch.exir.passes import _quant_patterns_and_replacements  # noqa: F401

    q = torch.ops.quantized_decomposed

    def by_kernel(name, shape, dtype):
        def result(x, *arguments):
            out = x.new_empty(shape, dtype=dtype)
            is_real = not torch._subclasses.fake_tensor.is_fake(x)
            return getattr(q, name).out(x, *arguments, out=out) if is_real else out

        torch.library.impl(f"quantized_decomposed::{name}", ("cpu", "meta"), result)

    by_kernel("mixed_mm", (3, 8), torch.float32)
    by_kernel("mixed_linear", (3, 8), torch.float32)
    by_kernel("add", (3, 8), torch.uint8)

    def forward(m, x, ids, a, b):
        limits = -128, 127, torch.int8
        by_token = q.choose_qparams_per_token_asymmetric(x, torch.int8)
        tokens = q.quantize_per_token(x, *by_token, *limits)
        whole = q.choose_qparams.tensor(x, -128, 127, 1e-6, torch.int8)
        return (
            tokens,
            q.dequantize_per_token(tokens, *by_token, *limits, torch.float32),
            q.quantize_per_tensor.tensor(x, *whole, *limits),
            q.embedding_2bit(m.packed, m.scales, None, -2, 1, ids),
            q.mixed_mm(x, m.weight, m.row_scales, None),
            q.mixed_linear(x, m.weight, m.row_scales, None),
            q.add(a, 0.0213, 9, 0, 255, b, 0.0371, 200, 0, 255, 0.0193, 100, 3, 250),
        )

    model = Function(
        forward,
        packed=torch.randint(256, (8, 2), dtype=torch.uint8),
        weight=torch.randint(-128, 128, (8, 8), dtype=torch.int8),
        scales=torch.rand(8, 2) / 50,
        row_scales=torch.rand(8) / 50,
    )
    a, b = torch.randint(256, (2, 3, 8), dtype=torch.uint8)
    return model, (torch.randn(3, 8), torch.tensor([7, 0, 2]), a, b)


def static_int8():
    """Spelled as PT2E leaves them."""
    decomposed = torch.ops.quantized_decomposed

    shapes = {
        "general": (6, 3, 3, 2),
        "pointwise": (8, 6, 1, 1),
        "depthwise": (8, 1, 3, 3),
        "transposed": (8, 3, 2, 3),
        "matrix": (12, 8),
        "vector": (12, 8),
        "to_float": (12, 8),
    }
    members = {}
    for name, shape in shapes.items():
        channels = shape[name == "transposed"]
        members[name] = torch.randint(-127, 128, shape, dtype=torch.int8)
        members[name + "_scales"] = (torch.rand(channels) + 0.5) / 300
        members[name + "_zeros"] = torch.zeros(channels, dtype=torch.int64)
        members[name + "_bias"] = torch.randn(channels) / 4

    def forward(m, image, rows, row):
        def layer(name):
            parts = (getattr(m, name + part) for part in ("", "_scales", "_zeros"))
            axis = int(name == "transposed")
            weight = decomposed.dequantize_per_channel(*parts, axis, -127, 127, torch.int8)
            return weight, getattr(m, name + "_bias")

        x = rounded(image, 0.0213, 3)
        x = rounded(F.conv2d(x, *layer("general"), (2, 1), 1).relu(), 0.0171, -128)
        x = rounded(F.conv2d(x, *layer("pointwise")), 0.0193, -7)
        y = rounded(F.conv2d(x, *layer("depthwise"), 1, 1, 1, 8), 0.0157, 11)
        y = rounded(x + y, 0.0291, 5)
        return (
            rounded(y.relu(), 0.0137, -128),
            rounded(F.conv_transpose2d(y, *layer("transposed"), 2, 1, 1), 0.0311, -2),
            rounded(F.linear(rounded(rows, 0.0231, -4), *layer("matrix")).relu(), 0.0113, -100),
            rounded(F.linear(rounded(row, 0.0233, 9), *layer("vector")), 0.0119, 1),
            F.linear(rounded(rows * 2, 0.0239, 6), *layer("to_float")),
        )

    inputs = torch.randn(1, 3, 7, 5), torch.randn(3, 8), torch.randn(1, 8)
    return Function(forward, **members), inputs
