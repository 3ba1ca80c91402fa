"""The statements that random programs are made of.

`a` is any tensor, `b` another of the same shape, and `s` a buffer. `d` and `e` are axes of `a`, and
`at` skips to axis `d` in a subscript. `n` and `m` are sizes, `k` is 2 to 4, and `i` and `j` are -5
to 5. A statement that eager refuses is dropped, so none needs to fit every tensor.
"""

VIEWS = [
    "{v} = {a}.transpose({d}, {e})",
    "{v} = {a}[{at}::{k}]",
    "{v} = {a}[{at}{i}:]",
    "{v} = {a}[{at}:{i}]",
    "{v} = {a}[{at}{i}:{j}:{k}]",
    "{v} = {a}[{at}:{n} // 2]",
    "{v} = {a}[{at}{n} - {k}:]",
    "{v} = {a}[{at}-1]",
    "{v} = {a}[{at}{a}.shape[{d}] // 2]",
    "{v} = {a}[{at}None]",
    "{v} = {a}[{at}:1].squeeze({d})",
    "{v} = {a}.narrow({d}, 0, ({a}.shape[{d}] + 1) // 2)",
    "{v} = {a}.flatten()",
    "{v} = {a}.flatten({d})",
    "{v} = {a}[{at}::2].flatten()",
    "{v} = {a}.reshape({a}.shape[{d}], -1)",
    "{v} = {a}.transpose({d}, {e}).reshape({a}.shape)",
    "{v} = {a}.transpose({d}, {e}).contiguous()",
    "{v} = {a}.diagonal({i} // 2, {d}, {e})",
    "{v} = {a}.split([1, {a}.shape[{d}] - 1], {d})[1]",
    "{v} = {a}[None].expand({k}, *{a}.shape).clone()",
    "{v} = F.pad({a}, (0, -{a}.shape[-1] % {k})).unflatten(-1, (-1, {k}))",
    "{v} = F.pad({a}, ({k}, 0)).unfold(-1, {k}, 2).clone()",
]

ARITHMETIC = [
    "{v} = {a} + {b}",
    "{v} = {a} * {b}",
    "{v} = {a} * {i} - {j}",
    "{v} = {a} + {n}",
    "{v} = {a} * ({n} * {m} % {k})",
    "{v} = {a} - max({n} - {m}, {i})",
    "{v} = {a} + math.ceil({n} / {k})",
    "{v} = {a} > {b}",
    "{v} = {a} // {k}",
    "{v} = {a} % {k}",
    "{v} = {a}.clamp(max={n})",
    "{v} = torch.where({a} > {i}, {a}, {b})",
    "{v} = {a}.masked_fill({b} < {i}, {j})",
    "{v} = {a}.long().to({integer})",
    "{v} = {a}.float() / 2",
    "{v} = {a} + torch.arange({a}.shape[-1])",
    "{v} = {a}.sum({d})",
    "{v} = {a} - {a}.amax({d}, keepdim=True)",
    "{v} = {a}.cumsum({d})",
    "{v} = {a}.sort({d})[0]",
    "{v} = {a}.float() @ {b}.float().mT",
    "{v} = {a}.tril({i})",
    "{v} = {a}.flip({d})",
    "{v} = {a}.roll({i}, {d})",
    "{v} = torch.cat([{a}, {b}], {d})",
    "{v} = torch.stack([{a}, {b}], {d})",
    "{v} = {a}.repeat_interleave(2, {d})",
    "{v} = {a}.gather({d}, {b}.long() % {a}.shape[{d}])",
    "{v} = F.pad({a}, ({n} % {k}, 1), value=1)",
    "{v} = F.max_pool2d({a}.float().reshape(1, -1, {a}.shape[-1]), 3, 2, 1)",
    "{v} = F.conv1d(F.pad({a}.float().reshape(-1, 1, {a}.shape[-1]), (1, 1)), self.taps, stride=2)",
    "{v} = F.interpolate({a}.float().reshape(1, -1, {a}.shape[-1]), scale_factor=2)",
]

WRITES = [
    "{a}.add_({i})",
    "{a}.mul_({b}.clone())",
    "{a}.clamp_(min={i})",
    "{a}.copy_({b}.clone())",
    "{a}.copy_({b}.sum({d}, keepdim=True))",
    "{a}.masked_fill_({b} > {i}, {k})",
    "{a}[{at}::{k}] = {i}",
    "{a}[{at}{i}:] += {k}",
    "{a}[{at}:{i}] = {b}[{at}:{i}].clone()",
    "{a}[{at}-1] = {b}[{at}0].clone()",
    "{a}.transpose({d}, {e})[0].zero_()",
]

BUFFERS = [
    "{v} = {s}",
    "{v} = {s} * 1",
    "{v} = {a} + {s}.sum()",
    "{s}.add_({a}.sum().to({s}.dtype) % 3)",
    "{s}.copy_({a}.sum() % 7)",
    "{s}.copy_(F.pad({a}.flatten(), (0, 4))[:4] % 9)",
    "{s}.copy_({other_s})",
    "{s}[..., : {n} % 4] += 1",
    "{s}[{i}] = {n}",
    "{s} += 1",
    "{v} = {s}; {s} = ({s} + {a}.sum() % 5).to({s}.dtype)",
    "{v} = {s}.clone(); {s}.copy_({s}.roll(1, -1))",
]

CONDITIONS = [
    "{n} > 1",
    "{n} == 1",
    "{n} * {m} > {k}",
    "{n} % {k} == 0",
    "{n} - {m} > 0",
    "{n} // {k} != 1",
    "{n} > 0",
    "math.ceil({n} / {k}) > 1",
    "{n} * 0.3 < {k}",
    "{n} / ({m} + 1) >= 1.5",
    "{n} ** 0.5 > 2",
    "{n} & 1",
]

# Each kind, and how often it is drawn.
KINDS = [(VIEWS, 7), (ARITHMETIC, 7), (WRITES, 4), (BUFFERS, 3)]
