"""The module, as OpenTofu applies it to moto."""

import json

import pytest
from factory.aws.deployed import ACCOUNT, NAMES, allowed_by, permissions
from servers.tofu import MODULE

pytestmark = [pytest.mark.xdist_group("terraform"), pytest.mark.usefixtures("tofu")]

FAILURES = f"arn:aws:sqs:{ACCOUNT}:AEGIS-Failures"


def test_the_module_is_valid_and_formatted(tofu):
    assert json.loads(tofu.check("validate", "-json"))["diagnostics"] == []
    assert tofu.run("fmt", "-check", "-diff", MODULE).stdout == ""


def test_an_open_presign_api_and_an_unsafe_factory_id_are_refused(tofu):
    done = tofu.run("plan", "-refresh=false", "-var=token=", '-var=factory_ids=["north", "a*"]')
    assert done.returncode == 1
    assert "The token needs 32 or more characters" in done.stderr
    assert "Give one or more ids" in done.stderr


def test_the_table_and_the_bucket(aws):
    tables, name = aws("dynamodb"), {"TableName": "AEGIS-DynamoDB-FactoryStatus"}
    table = tables.describe_table(**name)["Table"]
    assert table["BillingModeSummary"]["BillingMode"] == "PAY_PER_REQUEST"
    assert table["StreamSpecification"]["StreamViewType"] == "NEW_AND_OLD_IMAGES"
    assert tables.describe_time_to_live(**name)["TimeToLiveDescription"]["AttributeName"] == "ttl"
    backups = tables.describe_continuous_backups(**name)["ContinuousBackupsDescription"]
    assert backups["PointInTimeRecoveryDescription"]["PointInTimeRecoveryStatus"] == "ENABLED"
    s3, bucket = aws("s3"), {"Bucket": "compatible"}
    blocks = s3.get_public_access_block(**bucket)["PublicAccessBlockConfiguration"]
    assert list(blocks.values()) == [True] * 4
    assert "AES256" in str(s3.get_bucket_encryption(**bucket))
    [denial] = json.loads(s3.get_bucket_policy(**bucket)["Policy"])["Statement"]
    assert denial["Effect"] == "Deny"
    assert denial["Condition"] == {"Bool": {"aws:SecureTransport": "false"}}
    triggers = s3.get_bucket_notification_configuration(**bucket)["LambdaFunctionConfigurations"]
    assert {it["LambdaFunctionArn"].rpartition("-")[2] for it in triggers} == {NAMES["alerts"]}
    assert "processed/north/state_snapshot/" in str(triggers)


def test_the_functions_have_their_sizes_logs_and_failure_queue(aws):
    sizes = {"processor": (512, 60), "aggregator": (512, 60), "presigner": (128, 10)}
    functions = aws("lambda")
    for key, size in (sizes | {"alerts": (256, 30)}).items():
        name = f"AEGIS-Lambda-{NAMES[key]}"
        found = functions.get_function_configuration(FunctionName=name)
        assert (found["Runtime"], found["MemorySize"], found["Timeout"]) == ("python3.12", *size)
        assert found["Role"].endswith(f"/{name}")
        [logs] = aws("logs").describe_log_groups(logGroupNamePrefix=f"/aws/lambda/{name}")[
            "logGroups"
        ]
        assert logs["retentionInDays"] == 30
        if key != "presigner":
            on_failure = functions.get_function_event_invoke_config(FunctionName=name)
            assert on_failure["DestinationConfig"]["OnFailure"]["Destination"] == FAILURES
            assert ("sqs:SendMessage", FAILURES, "") in permissions(name, "platform")


def test_objects_expire_only_where_the_setting_says_so(aws):
    [rule] = aws("s3").get_bucket_lifecycle_configuration(Bucket="batched")["Rules"]
    assert (rule["Status"], rule["Expiration"]["Days"]) == ("Enabled", 90)
    with pytest.raises(Exception, match="NoSuchLifecycleConfiguration"):
        aws("s3").get_bucket_lifecycle_configuration(Bucket="compatible")


def test_variables_reach_the_functions_and_schedules(aws):
    found = aws("lambda").get_function_configuration(FunctionName="Batched-Lambda-DataProcessor")
    variables = found["Environment"]["Variables"]
    assert (found["MemorySize"], found["Timeout"]) == (256, 20)
    assert (variables["WRITE_LAG_SECONDS"], variables["HISTORY_TTL_HOURS"]) == ("20", "3")
    assert "PRESIGN_SHARED_TOKEN" not in variables
    names = [it["Name"] for it in aws("scheduler").list_schedules()["Schedules"]]
    schedules = [aws("scheduler").get_schedule(Name=name) for name in sorted(names)]
    assert [(it["ScheduleExpression"], it["State"]) for it in schedules] == [
        ("cron(0/5 * * * ? *)", "ENABLED"),
        ("rate(1 minute)", "ENABLED"),
        ("cron(0/5 * * * ? *)", "ENABLED"),
        ("rate(1 minute)", "DISABLED"),
    ]


def test_a_factory_can_connect_and_publish_only_as_itself(aws):
    iot, arn = aws("iot"), f"arn:aws:iot:{ACCOUNT}"
    [certificate] = iot.list_thing_principals(thingName="AEGIS-north")["principals"]
    [policy] = iot.list_attached_policies(target=certificate)["policies"]
    document = json.loads(iot.get_policy(policyName=policy["policyName"])["policyDocument"])
    assert {(action, it.removeprefix(arn)) for action, it, _ in allowed_by(document)} == {
        ("iot:Connect", ":client/north"),
        ("iot:Connect", ":client/edge-iot-publisher-pi"),
        ("iot:Publish", ":topic/aegis/north/factory_state"),
        ("iot:Publish", ":topic/aegis/north/infra_state"),
        ("iot:Publish", ":topic/aegis/north/image_snapshot"),
    }


def test_a_factory_s_rules_keep_the_raw_message_and_pass_on_its_topic(aws):
    raw, processor = (
        aws("iot").get_topic_rule(ruleName=f"AEGIS_factory_a_{it}")["rule"]
        for it in ("raw", "processor")
    )
    assert raw["sql"] == "SELECT * FROM 'aegis/factory-a/+'"
    key = raw["actions"][0]["s3"]["key"]
    assert key.startswith('raw/factory-a/${topic(3)}/yyyy=${parse_time("yyyy", timestamp()')
    assert key.endswith("/${message_id}.json")
    assert processor["sql"] == (
        "SELECT topic() AS mqtt_topic, encode(*, 'base64') AS body_base64 FROM 'aegis/factory-a/+'"
    )
    assert all(it["errorAction"]["sqs"]["queueUrl"].endswith("Failures") for it in (raw, processor))
    assert permissions("AEGIS-IoTRule-factory-a", "rule") == {
        ("s3:PutObject", "arn:aws:s3:::compatible/raw/factory-a/*", ""),
        ("sqs:SendMessage", FAILURES, ""),
    }


def test_the_presign_api_is_throttled_and_failures_have_alarms(aws):
    apis = aws("apigatewayv2")
    [api] = [it["ApiId"] for it in apis.get_apis()["Items"] if it["Name"].startswith("AEGIS")]
    routes = {it["RouteKey"] for it in apis.get_routes(ApiId=api)["Items"]}
    assert routes == {"POST /image-snapshot/presign", "OPTIONS /image-snapshot/presign"}
    limits = apis.get_stage(ApiId=api, StageName="$default")["DefaultRouteSettings"]
    assert (limits["ThrottlingRateLimit"], limits["ThrottlingBurstLimit"]) == (5, 20)
    alarms = aws("cloudwatch").describe_alarms(AlarmNamePrefix="AEGIS-")["MetricAlarms"]
    names = {it["AlarmName"].removeprefix("AEGIS-") for it in alarms}
    assert names >= {"failures", "webhook", "aggregator-silent", *(f"{it}-errors" for it in NAMES)}
