import pytest

from tests.reference.driver import Launcher, scripted_model


@pytest.fixture
def model():
    with scripted_model() as model:
        yield model


@pytest.fixture
def ref(tmp_path, model):
    with Launcher(tmp_path, model.url) as launcher:
        yield launcher
