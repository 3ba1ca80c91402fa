"""The exporter takes models as people have them."""

import dataclasses
import os
import subprocess
import sys
from typing import NamedTuple

import pytest
import torch
from torch import nn

import vkc
from e2e.harness import Case, assert_matches, build, eager, exported, load


@dataclasses.dataclass
class Scores:
    logits: torch.Tensor
    absent: torch.Tensor | None
    extras: dict


class Pair(NamedTuple):
    low: torch.Tensor
    high: torch.Tensor


class Keywords(nn.Module):
    def forward(self, image, scale=None, negate=False):
        y = -image * scale if negate else image * scale
        return Scores(y, None, {"range": Pair(y.min(), y.max()), "rows": [y[0], y[1]]})


def test_keyword_inputs_and_named_outputs():
    image, scale = torch.randn(2, 3), torch.randn(3)
    model = build(Keywords().eval(), {"image": image, "scale": scale, "negate": True})
    names = ["logits", "extras.range.low", "extras.range.high", "extras.rows.0", "extras.rows.1"]
    assert list(model.output_names) == names
    y = -image * scale
    assert_matches(model(scale=scale, image=image), [y, y.min(), y.max(), y[0], y[1]])


def test_one_example_tensor_for_two_inputs():
    x = torch.ones(3)
    with exported(Case(torch.sub), (x, x)) as graph:
        assert_matches(load(graph)(x * 3, x), [x * 2])


def test_tied_weights_are_stored_once():
    table, head = nn.Embedding(1000, 64), nn.Linear(64, 1000, bias=False)
    head.weight = table.weight
    case = Case(lambda table, head, i: head(table(i)), torch.tensor([3, 999]), layers=[table, head])
    program = torch.export.export(case, case.inputs)
    with exported({"one": program, "two": program}, None) as graph:
        assert graph.stat().st_size < 1.1 * table.weight.nbytes
        assert_matches(load(graph)(*case.inputs, method="two"), eager(case, case.inputs))


def test_tensors_in_any_memory_order():
    conv, linear = nn.Conv2d(3, 4, 3).to(memory_format=torch.channels_last), nn.Linear(5, 2)
    linear.weight = nn.Parameter(torch.randn(5, 4).t()[::2])
    case = Case(
        lambda conv, linear, x, y: (nn.functional.adaptive_avg_pool2d(conv(x), 1), linear(y)),
        torch.randn(2, 3, 6, 5).to(memory_format=torch.channels_last),
        torch.randn(5, 6).t()[::2],
        layers=[conv, linear],
    )
    assert_matches(build(case, case.inputs)(*case.inputs), eager(case, case.inputs))


def test_the_same_model_gives_the_same_bytes():
    case = Case(lambda layer, x: layer(x), torch.ones(2), layers=[nn.Linear(2, 2)])
    with exported(case, case.inputs) as first, exported(case, case.inputs) as second:
        assert first.read_bytes() == second.read_bytes()


@pytest.mark.parametrize("layer", [nn.Dropout(), nn.BatchNorm1d(3)], ids=["dropout", "norm"])
def test_training_mode_is_refused_and_the_old_file_stays(layer, tmp_path):
    path = tmp_path / "model.fb"
    path.write_text("old")
    with pytest.raises(vkc.Error, match=r"training mode; call eval\(\)"):
        vkc.export(nn.Sequential(layer), (torch.ones(2, 3),), path)
    assert path.read_text() == "old"


def test_what_may_surprise_is_a_warning(tmp_path):
    with pytest.warns(UserWarning, match=r"call eval\(\)"):
        vkc.export(nn.ReLU(), (torch.ones(2),), tmp_path / "model.fb")
    with pytest.warns(UserWarning, match="writes to its input"):
        vkc.export(Case(lambda x: x.add_(1) * 2), (torch.ones(2),), tmp_path / "model.fb")


def test_wrong_arguments_raise_one_kind_of_error(tmp_path):
    relu, x, path = nn.ReLU().eval(), (torch.ones(2),), tmp_path / "model.fb"
    (tmp_path / "text.pt2").write_text("no archive")
    for arguments, message in [
        ((relu, None, path), "a tuple of arguments or a dict"),
        ((torch.relu, x, path), "give a torch.nn.Module"),
        (({}, None, path), "no method"),
        ((relu, x, tmp_path / "missing" / "model.fb"), "cannot write"),
        ((tmp_path / "missing.pt2", None, path), "cannot read"),
        ((tmp_path / "text.pt2", None, path), "torch.export.save"),
        ((Case(lambda x: x if x.sum() > 0 else -x), x, path), "cannot capture"),
    ]:
        with pytest.raises(vkc.Error, match=message):
            vkc.export(*arguments)
    assert [file.name for file in tmp_path.iterdir()] == ["text.pt2"]


def test_links_pipes_and_long_names_are_written_to(tmp_path):
    def export_to(path):
        vkc.export(nn.ReLU().eval(), (torch.ones(2),), path)

    plain, link, pipe = tmp_path / ("m" * 252 + ".fb"), tmp_path / "link.fb", tmp_path / "pipe"
    export_to(plain)
    link.symlink_to("linked.fb")
    export_to(link)
    assert (tmp_path / "linked.fb").read_bytes() == plain.read_bytes()
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        export_to(pipe)
        assert reader.read() == plain.read_bytes()


def export_command(*arguments):
    command = [sys.executable, "-m", "vkc", "export", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_the_command_exports_a_saved_program(tmp_path):
    layer, rows = nn.Linear(3, 2).eval(), {0: torch.export.Dim("rows", max=9)}
    program = torch.export.export(layer, (torch.ones(4, 3),), dynamic_shapes=(rows,))
    torch.export.save(program, tmp_path / "model.pt2")
    done = export_command(tmp_path / "model.pt2", "-o", tmp_path / "model.fb")
    assert done.returncode == 0, done.stderr
    x = torch.randn(7, 3)
    assert_matches(load(tmp_path / "model.fb")(x), eager(layer, (x,)))


def test_the_command_exports_a_transformers_folder(tmp_path):
    import transformers

    from vkc.__main__ import main

    config = transformers.DistilBertConfig(
        vocab_size=50, dim=8, n_layers=1, n_heads=2, hidden_dim=8
    )
    module = transformers.DistilBertForSequenceClassification(config).eval()
    module.save_pretrained(tmp_path / "saved")
    arguments = ["export", str(tmp_path / "saved"), "-o", str(tmp_path / "model.fb")]
    assert main([*arguments, "--batch", "1:4", "--length", "2:16"]) == 0
    inputs = (torch.randint(50, (3, 7)), torch.ones(3, 7, dtype=torch.int64))
    assert_matches(load(tmp_path / "model.fb")(*inputs), eager(module, inputs))


def test_the_command_exports_a_timm_model_by_name(tmp_path, capsys):
    from vkc.__main__ import main

    path = tmp_path / "model.fb"
    assert main(["export", "timm/resnet18.a1_in1k", "-o", str(path), "--size", "32"]) == 0
    assert "[1, 3, 32, 32]" in capsys.readouterr().out
    assert load(path)(torch.zeros(1, 3, 32, 32))[0].shape == (1, 1000)
    assert main(["export", str(tmp_path / "missing.pt2"), "-o", str(path)]) == 1
    assert "missing.pt2" in capsys.readouterr().err


@torch.library.custom_op("vkc_tests::swish", mutates_args=())
def swish(x: torch.Tensor, beta: float) -> torch.Tensor:
    return torch.from_numpy(x.numpy() * torch.sigmoid(beta * x).numpy())


swish.register_fake(lambda x, beta: torch.empty_like(x))


def test_a_user_decomposes_an_operator_of_their_own(tmp_path):
    case, path = Case(lambda x: swish(x, 1.5) + 1, torch.randn(5)), tmp_path / "model.fb"
    with pytest.raises(vkc.Error, match=r"vkc_tests\.swish"):
        build(case, case.inputs)
    for key in (swish, torch.ops.vkc_tests.swish):
        rules = {key: lambda x, beta: x * torch.sigmoid(beta * x)}
        vkc.export(case, case.inputs, path, decompositions=rules)
        assert_matches(load(path)(*case.inputs), eager(case, case.inputs))
    with pytest.raises(vkc.Error, match="must map an operator"):
        vkc.export(case, case.inputs, path, decompositions={"swish": torch.relu})


def test_a_graph_module_keeps_its_guards():
    traced, x = torch.fx.symbolic_trace(lambda x: x[:5] * 2), torch.randn(4)
    model = build(traced, (torch.ones(3),), ({0: torch.export.Dim.DYNAMIC(max=12)},))
    assert_matches(model(x), [x * 2])
    with pytest.raises(vkc.Error):
        model(torch.ones(7))
