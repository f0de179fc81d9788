import os
from random import Random

import pytest

# For a longer search: TIME_SEEDS=500 pytest tests/time
SEEDS = int(os.environ.get("TIME_SEEDS", "8"))


@pytest.fixture
def randoms(request):
    """Yields a generator for each seed. They differ from test to test, and never between runs."""

    def each():
        for seed in range(SEEDS):
            print("seed", seed)
            yield Random(f"{request.node.name} {seed}")

    return each()
