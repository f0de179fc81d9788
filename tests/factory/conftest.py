"""To run the stores' contract and the pipeline's rules on other stores, add them to `KINDS`."""

from contextlib import closing

import pytest
from factory.aws.accounts import on_dynalite_and_minio, on_moto
from factory.plant import Clock, Plant

from tailrace.factory.stores.embedded import open_embedded


def embedded(request, clock):
    return open_embedded(request.getfixturevalue("tmp_path") / "data", clock=clock)


# Each returns empty stores whose items expire by the clock.
KINDS = [embedded, on_moto, on_dynalite_and_minio]


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture(params=KINDS, ids=lambda kind: kind.__name__)
def stores(request, clock):
    with closing(request.param(request, clock)) as opened:
        yield opened


@pytest.fixture
def local(request, clock):
    """The embedded stores."""
    with closing(embedded(request, clock)) as opened:
        yield opened


@pytest.fixture
def plant(local, clock):
    return Plant(local, clock)
