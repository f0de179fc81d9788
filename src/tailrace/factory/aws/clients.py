"""boto3's clients, and their failures in the pipeline's terms."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from boto3 import Session
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError, NoRegionError

from tailrace import StorageError

Client = Any  # boto3 makes its classes at run time.

CONNECTIONS = 16

# Throttling, server errors and timeouts are retried with a growing, jittered wait. Checking the
# parameters would cost more than all the pipeline's own work on a message.
_CONFIG = Config(
    retries={"mode": "standard", "total_max_attempts": 5},
    connect_timeout=2,
    read_timeout=5,
    max_pool_connections=CONNECTIONS,
    parameter_validation=False,
)
_FIXES = {
    NoCredentialsError: "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
    NoRegionError: "Set AWS_DEFAULT_REGION.",
}
_WRONG_NAME = "Check its name, the region and the account."


def connect(service: str, session: Session | None = None, **config: object) -> Client:
    with explained("Connecting to AWS"):
        return (session or Session()).client(service, config=_CONFIG.merge(Config(**config)))


@contextmanager
def explained(subject: str) -> Iterator[None]:
    try:
        yield
    except BotoCoreError as error:
        raise StorageError(f"{subject} failed: {error}", fix=_FIXES.get(type(error))) from error
    except ClientError as error:
        is_missing = error.response["Error"]["Code"] in (
            "ResourceNotFoundException",
            "NoSuchBucket",
        )
        fix = _WRONG_NAME if is_missing else None
        raise StorageError(f"{subject} failed: {error}", fix=fix) from error
