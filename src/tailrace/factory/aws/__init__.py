"""The pipeline on AWS: its stores on DynamoDB and S3, and the four Lambda handlers."""

from importlib.util import find_spec

from tailrace import UsageError

if not find_spec("boto3"):
    raise UsageError("AWS needs one more package.", fix="Run: pip install 'boto3>=1.36'")
