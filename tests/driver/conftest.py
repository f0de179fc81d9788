from cli.conftest import folder  # noqa: F401
