import pytest
import torch

from e2e.sample import export_sample


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    return export_sample(tmp_path_factory.mktemp("sample"))
