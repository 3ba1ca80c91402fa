"""What the compiler cannot take gets one clear message and exit status 1."""

import inspect
import random
import struct
import subprocess
import zlib

import pytest
import torch
from torch import nn

import vkc
from e2e.harness import Case, exported


def refusal(path):
    output = path.with_name("out.vkb")
    done = subprocess.run(["vkc", "compile", path, "-o", output], capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    assert path.name in done.stderr
    assert not output.exists()
    return done.stderr


@pytest.fixture(scope="module")
def model_bytes():
    def body(conv, x, i):
        return torch.cat([conv(x).flatten(1)[:, i].softmax(1), x.amax((2, 3))], 1).topk(2)

    case = Case(body, layers=[nn.Conv2d(2, 3, 2)])
    with exported(case, (torch.ones(2, 2, 3, 3), torch.tensor([0, 1]))) as graph:
        return graph.read_bytes()


def flipped(data, position):
    return data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]


def with_metadata(data, metadata):
    """The file with another FlatBuffer of the same size, and the checksum to match."""
    return metadata + data[len(metadata) : -8] + struct.pack("<I", zlib.crc32(metadata)) + data[-4:]


def metadata_of(data):
    return bytearray(data[: struct.unpack("<Q", data[-24:-16])[0]])


def from_the_future(data):
    metadata = metadata_of(data)
    (root,) = struct.unpack_from("<I", metadata)
    fields = root - struct.unpack_from("<i", metadata, root)[0]
    metadata[root + struct.unpack_from("<H", metadata, fields + 4)[0]] = 99
    return with_metadata(data, bytes(metadata))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: data[:9], "truncated"),
        (lambda data: data[:-1], "truncated"),
        (lambda data: data[:300] + data[364:], "size"),
        (lambda data: flipped(data, 200), "checksum"),
        (lambda data: flipped(data, len(data) - 24 - 64), "checksum of 'layers.0.bias'"),
        (lambda data: b"import torch\n", "not a vkc model"),
        (lambda data: b"PK\3\4" + data[8:], "python -m vkc export"),
        (lambda data: data[:4] + b"VKCB" + data[8:], "compiled bundle"),
        (from_the_future, "version 99"),
    ],
)
def test_a_bad_file(change, message, model_bytes, tmp_path):
    (tmp_path / "model.fb").write_bytes(change(model_bytes))
    assert message in refusal(tmp_path / "model.fb")


def test_a_missing_file(tmp_path):
    assert "No such file" in refusal(tmp_path / "model.fb")


def test_a_graph_that_is_wrong_under_a_right_checksum_never_crashes(model_bytes, tmp_path):
    generator, path = random.Random(0), tmp_path / "model.fb"
    statuses = set()
    for _ in range(200):
        metadata = metadata_of(model_bytes)
        for _ in range(2):
            metadata[generator.randrange(8, len(metadata))] = generator.choice([0, 1, 2, 3, 7, 255])
        path.write_bytes(with_metadata(model_bytes, bytes(metadata)))
        statuses.add(subprocess.run(["vkc", "opt", path], capture_output=True).returncode)
    assert statuses == {0, 1}


class Unsupported(nn.Module):
    def forward(self, x):
        a = torch.special.zeta(x, x).relu()
        b = torch.linalg.matrix_exp(a) + 1
        return torch.poisson(x) * b


def test_one_error_lists_every_unsupported_node_with_its_line():
    with exported(
        Case(lambda inner, x: inner(x), layers=[Unsupported()]), (torch.ones(4, 4),)
    ) as graph:
        message = refusal(graph)
    first = inspect.getsourcelines(Unsupported.forward)[1] + 1
    lines = [line for line in message.splitlines() if "not supported" in line]
    assert "3 nodes" in message
    for offset, (line, op) in enumerate(zip(lines, ("zeta", "matrix_exp", "poisson"), strict=True)):
        assert f"test_import_errors.py:{first + offset}:" in line
        assert op in line
        assert "layers.0" in line


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda x: (x, torch.tensor([0, 2**31]) + 1), "does not fit in the 32 bits"),
        (lambda x: x.double() * torch.tensor([1e300, 1], dtype=torch.float64), "does not fit"),
        (lambda x: x.to(torch.complex64), "complex64 is not supported for an input or an output"),
        (lambda x: x.to(torch.complex64).sin().real, "complex64 is not supported by this"),
        (lambda x: torch.ones(x.sum().long().item()), "torch._check"),
        (lambda x: x.view([2] + [1] * 8), "the limit is 8"),
        (lambda x: x.expand(2**15, 2**15, 2), r"2\^31 elements"),
    ],
)
def test_a_stated_limit(body, message):
    with exported(Case(body), (torch.ones(2),)) as graph, pytest.raises(vkc.Error, match=message):
        vkc.compile(graph, graph.with_suffix(".vkb"))


def test_a_result_of_a_type_that_its_operator_never_gives(tmp_path):
    case = Case(lambda x: torch.native_layer_norm(x, [3], None, None, 1e-5))
    with exported(case, (torch.ones(2, 3),)) as graph:
        data = graph.read_bytes()
    metadata = bytes(metadata_of(data)).replace(b"\7\0\0\0float32", b"\5\0\0\0int32\0\0")
    (tmp_path / "model.fb").write_bytes(with_metadata(data, metadata))
    assert "not defined for these element types" in refusal(tmp_path / "model.fb")
