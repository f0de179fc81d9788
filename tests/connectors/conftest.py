from cli.conftest import folder  # noqa: F401
from connectors.endpoints import endpoint  # noqa: F401
