"""What the stand-ins for AWS share: their folder, and the variables that keep clients on them."""

import os
from pathlib import Path

import pytest
from servers.process import HOST

TOOLS = Path(__file__).resolve().parents[2] / ".aws-tools"
KEY_ID, SECRET, REGION = "testing", "testing123", "us-east-1"


def tool(name, folder):
    """Return the path of what `make aws-tools` installs, or skip the test."""
    path = TOOLS / folder / name
    return path if path.exists() else pytest.skip(f"{name} is not installed: run `make aws-tools`")


def aws_variables(endpoint):
    return {
        "AWS_ACCESS_KEY_ID": KEY_ID,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": REGION,
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": HOST,
    }
