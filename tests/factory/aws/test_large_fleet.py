"""A large fleet stays within AWS's limits, which moto does not enforce."""

import json
from contextlib import closing

import pytest
from factory.aws.deployed import FLEET_IDS, Deployment, object_created
from factory.aws.test_functions import REFRESH, presign_event

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("terraform")]

BUCKET = "a-bucket-for-a-fleet-with-a-name-that-is-as-long-as-s3-takes-it"


def test_large_fleet_fits_and_each_function_knows_it(tofu, package, moto, aws):
    assert len(",".join(FLEET_IDS)) > 4096
    triggers = aws("s3").get_bucket_notification_configuration(Bucket=BUCKET)
    assert len(triggers["LambdaFunctionConfigurations"]) == 1
    with closing(Deployment("Fleet", BUCKET, package, moto.url)) as fleet:
        for name, function in fleet.functions.items():
            assert len(json.dumps(fleet.variables(name))) < 4096
            role = {"RoleName": function.settings["FunctionName"]}
            policies = [
                aws("iam").get_role_policy(**role, PolicyName=each)["PolicyDocument"]
                for each in ("handler", "platform")
            ]
            assert len(json.dumps(policies)) < 10_240
        for factory_id, status in [(FLEET_IDS[-1], 200), (FLEET_IDS[0], 400), ("factory-a", 400)]:
            answer = fleet.presigner(presign_event(fleet, factory_id=factory_id), 0)
            assert answer["statusCode"] == status
        assert fleet.presigner.calls == []  # The lists were read by the first call.
        refreshed = fleet.processor(REFRESH, 0)["refreshed"]
        assert [each["factory_id"] for each in refreshed] == FLEET_IDS
        assert fleet.aggregator({"factories": FLEET_IDS[:1]}, 300)["status"] == "ok"
        other = object_created(f"processed/{FLEET_IDS[0]}/factory_state/yyyy=2026/a.json")
        assert (fleet.alerts(other, 0)["raised"], fleet.alerts.calls) == (0, [])
