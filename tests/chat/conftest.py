import pytest

import vkc
from chat.models import build, shrunken


@pytest.fixture(scope="package")
def module():
    return shrunken()


@pytest.fixture(scope="package")
def bundle(module, tmp_path_factory):
    return build(module, tmp_path_factory.mktemp("chat"))


@pytest.fixture(scope="package")
def loaded(bundle):
    with vkc.load(bundle) as model:
        yield model
