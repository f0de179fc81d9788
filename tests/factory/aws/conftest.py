import json
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from factory.aws.accounts import point_at, session
from factory.aws.deployed import FLEET_IDS, Deployment, Package
from servers.process import program
from servers.tofu import MODULE, Tofu


@pytest.fixture
def aws(moto, monkeypatch):
    """Return boto3's `client`, pointed at moto."""
    point_at(monkeypatch, moto.url)
    return session().client


@pytest.fixture(scope="session")
def package(moto, tmp_path_factory):
    return Package(tmp_path_factory.mktemp("package"))


@pytest.fixture(scope="session")
def tofu(moto, package, tmp_path_factory):
    """OpenTofu, once it has applied root.tf to moto."""
    folder = tmp_path_factory.mktemp("tofu")
    shutil.copy(Path(__file__).with_name("root.tf"), folder)
    shutil.copytree(MODULE, folder / "module", ignore=lambda _, names: _not_source(names))
    command = [program("openssl"), "req", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=north"]
    request = subprocess.check_output([*command, "-keyout", folder / "key.pem"], text=True)
    values = {"zip_path": str(package.zip), "certificate_request": request}
    (folder / "terraform.tfvars.json").write_text(json.dumps(values))
    tofu = Tofu(folder, moto.url)
    # The provider's own waits take most of the time, so the large fleet shares this one apply.
    (folder / "fleet.json").write_text(json.dumps({"fleet": FLEET_IDS}))
    shared = ("aws_lambda_function.this", "aws_s3_bucket_notification.snapshots")
    parts = ("compatible", "batched", *(f"fleet[0].{each}" for each in shared))
    targets = [f"-target=module.{each}" for each in parts]
    tofu.check("apply", "-auto-approve", "-parallelism=40", "-var-file=fleet.json", *targets)
    return tofu


@pytest.fixture
def compatible(tofu, package, moto, aws):
    yield from _deployment("AEGIS", "compatible", package, moto)


@pytest.fixture
def batched(tofu, package, moto, aws):
    yield from _deployment("Batched", "batched", package, moto)


@pytest.fixture(params=["compatible", "batched"])
def deployment(request):
    return request.getfixturevalue(request.param)


def _deployment(prefix, bucket, package, moto):
    s3 = session().client("s3")
    tls_only = s3.get_bucket_policy(Bucket=bucket)["Policy"]
    s3.delete_bucket_policy(Bucket=bucket)  # moto speaks plain HTTP.
    with closing(Deployment(prefix, bucket, package, moto.url)) as deployment:
        yield deployment
    deployment.empty()
    s3.put_bucket_policy(Bucket=bucket, Policy=tls_only)


def _not_source(names):
    """Someone may have deployed from the checkout, and left state and variables there."""
    return [it for it in names if not it.endswith(".tf")]
