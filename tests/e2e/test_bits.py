"""--bits, and the importance of weights that the exporter measures for it."""

import re

import numpy as np
import pytest
import torch
import transformers
from torch import nn
from torch.export import Dim

import vkc
from e2e.harness import FP16, Case, assert_matches, exported, load, relative_l2
from vkc._cli import run_cli
from vkc._exporter.graph import Graph, Weight
from vkc._exporter.importance import measure_language_model

VOCABULARY = 300


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def widths(graph, bits):
    """Of each matrix, in the order of the layers."""
    text = run_cli("opt", str(graph), "--passes=quantize", f"--bits={bits}")
    return [int(x) for x in re.findall(r"constant i(\d)\[\d+, \d{3}\]", text)]


def as_table_and_layer(table, rows, x):
    return table(rows), nn.functional.linear(x, table.weight)


@pytest.mark.parametrize(
    ("bits", "flags"),
    [
        (3.8, {}),
        (7.8, {"target": "portable"}),
        *(pytest.param(bits, {}, marks=pytest.mark.full) for bits in (4.8, 5.8, 6.8, 8.8)),
        *(
            pytest.param(bits, {"precision": "fp16", "target": "mali"}, marks=pytest.mark.full)
            for bits in (3.8, 5.8, 8.8)
        ),
    ],
)
def test_each_width_rounds_closely_and_multiplies_exactly(bits, flags):
    # Rows end in the middle of a group, and of a vector.
    table = nn.Embedding(9, 157)
    table.weight.data[3] = 0
    rows, x = torch.arange(9), torch.randn(6, 157)
    model = Case(as_table_and_layer, layers=[table])
    with exported(model, (rows, x), ((None, {0: Dim("n", max=40)}),)) as graph:
        assert widths(graph, bits) == [int(bits)]
        run = load(graph, bits=bits, **flags)
    for count in 1, 6:
        rounded, products = run(rows, x[:count])
        expected = x[:count] @ torch.from_numpy(rounded).T
        assert_matches([products], [expected], FP16 if "precision" in flags else None)
    assert not rounded[3].any()
    assert relative_l2(rounded, table.weight) < 1.6 * 2.0 ** -int(bits)


def loud_and_quiet(loud, quiet, x):
    return 16 * loud(x) + quiet(x)


@pytest.fixture(scope="module")
def graphs(tmp_path_factory):
    """One model without calibration and with it. A few of its inputs are far larger than most."""
    torch.manual_seed(0)
    model = Case(loud_and_quiet, layers=[nn.Linear(512, 64, bias=False) for _ in range(2)])
    samples = torch.randn(4, 32, 512) * torch.where(torch.arange(512) % 32 == 0, 30, 1)
    folder = tmp_path_factory.mktemp("bits")
    vkc.export(model, (samples[0],), folder / "plain.fb")
    vkc.export(model, (samples[0],), folder / "measured.fb", calibration=iter(samples[:3]))
    return model, samples[3], folder / "plain.fb", folder / "measured.fb"


def test_bits_go_where_they_do_most_good(graphs, capsys):
    *_, plain, measured = graphs
    assert widths(measured, 5.32) == [7, 3]
    note = capsys.readouterr().err
    assert "quantised to 5.31 bits a weight; tensors: 1 with 3 bits, 1 with 7 bits\n" in note
    widths(plain, 5.32)
    assert "with calibration data would spend them better" in capsys.readouterr().err


def test_rounding_spares_the_inputs_that_matter(graphs):
    model, unseen, *files = graphs
    plain, measured = (relative_l2(load(x, bits=3.32)(unseen)[0], model(unseen)) for x in files)
    assert measured < 0.5 * plain


def test_the_bundle_grows_by_what_is_asked(graphs):
    measured = graphs[-1]
    sizes = []
    for bits in 3.32, 8.32:
        vkc.compile(measured, measured.with_suffix(".vkb"), bits=bits, target="portable")
        sizes.append(measured.with_suffix(".vkb").stat().st_size)
    assert sizes[1] - sizes[0] == pytest.approx(2 * 512 * 64 * 5 / 8, rel=0.1)


def test_a_few_rows_leave_no_figures(tmp_path):
    x = torch.randn(1, 32)
    vkc.export(nn.Linear(32, 4).eval(), (x,), tmp_path / "m.fb", calibration=[x])
    assert "importance" not in run_cli("opt", str(tmp_path / "m.fb"))
    vkc.export(nn.Linear(32, 4).eval(), (x,), tmp_path / "m.fb", calibration=[x] * 64)
    assert "importance" in run_cli("opt", str(tmp_path / "m.fb"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"bits": 3.1}, "need at least 3.32 with their scales"),
        ({"bits": 2}, "--bits must be from 3 to 9"),
        ({"bits": "nan"}, "--bits must be from 3 to 9"),
        ({"bits": 5, "quantize": "q4"}, "give --bits or --quantize, not both"),
    ],
)
def test_an_average_that_cannot_be_met_is_refused(flags, message, graphs, tmp_path):
    with pytest.raises(vkc.Error, match=message):
        vkc.compile(graphs[-1], tmp_path / "m.vkb", **flags)


def tiny_llama():
    config = transformers.LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=64,
        intermediate_size=96,
        num_hidden_layers=1,
        num_attention_heads=4,
        initializer_range=0.1,
    )
    return transformers.LlamaForCausalLM(config).eval()


def test_importance_foretells_a_language_models_divergence():
    model = tiny_llama()
    text = torch.randint(VOCABULARY, (8, 64))
    graph = Graph([Weight(name, x, 0) for name, x in model.named_parameters() if x.ndim == 2])
    measure_language_model(model, text).annotate(graph)
    with torch.no_grad():
        exact = model(text).logits.log_softmax(-1)
        for weight in graph.weights:
            noise = torch.randn_like(weight.tensor) * 0.003
            weight.tensor += noise
            moved = model(text).logits.log_softmax(-1)
            weight.tensor -= noise
            found = float((exact.exp() * (exact - moved)).sum()) / len(text)
            outputs, inputs = weight.importance
            assert found == pytest.approx(outputs @ noise.square().numpy() @ inputs / 2, rel=0.3)
    # Nothing is kept of any one token.
    assert all(np.all(graph.weights[i].importance.outputs == 1) for i in (0, -1))
