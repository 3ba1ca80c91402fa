"""Texts and files go from the exporter and the command line to the app."""

import pytest
import torch

import vkc


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    path = tmp_path_factory.mktemp("metadata") / "model.fb"
    metadata = {"labels": "chat\nœuf\n", "table": bytes(range(256)), "empty": "", "release": "1"}
    vkc.export(torch.nn.ReLU(), (torch.ones(4),), path, metadata=metadata)
    return path


def test_entries_reach_the_app_and_a_flag_wins(graph, tmp_path):
    (tmp_path / "a=b").write_bytes(b"\0\xff")
    bundle = tmp_path / "model.vkb"
    vkc.compile(graph, bundle, metadata="release=x=2", metadata_file=f"file={tmp_path / 'a=b'}")
    assert vkc.read_metadata(bundle) == {
        "empty": b"",
        "file": b"\0\xff",
        "labels": "chat\nœuf\n".encode(),
        "release": b"x=2",
        "table": bytes(range(256)),
    }
    bundle.write_bytes(bundle.read_bytes().replace(b"chat\n", b"chut\n"))
    with pytest.raises(vkc.Error, match="checksum of its metadata"):
        vkc.read_metadata(bundle)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"metadata": "labels"}, "takes KEY=TEXT"),
        ({"metadata": "=x"}, "takes KEY=TEXT"),
        ({"metadata": ["a=1", "a=2"]}, "'a' is given twice"),
        ({"metadata_file": "a=absent.txt"}, "cannot read absent.txt"),
    ],
)
def test_a_wrong_flag_is_refused(graph, tmp_path, flags, message):
    with pytest.raises(vkc.Error, match=message):
        vkc.compile(graph, tmp_path / "model.vkb", **flags)


@pytest.mark.parametrize("metadata", [{"a\0b": ""}, {"": ""}, {"count": 3}])
def test_a_wrong_entry_is_refused(tmp_path, metadata):
    with pytest.raises(vkc.Error, match="metadata"):
        vkc.export(torch.nn.ReLU(), (torch.ones(4),), tmp_path / "model.fb", metadata=metadata)
