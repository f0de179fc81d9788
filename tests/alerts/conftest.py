import pytest
from servers.webhook import Webhook

from tests.alerts.plants import READINGS, Plant


@pytest.fixture(params=["memory", "folder"])
def plant(request, tmp_path):
    plant = Plant(tmp_path if request.param == "folder" else None)
    plant.execute(READINGS)
    yield plant
    plant.close()


@pytest.fixture
def hook():
    with Webhook() as hook:
        yield hook
