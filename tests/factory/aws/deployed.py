"""What Terraform made in moto, with each function run from the zip as it was configured."""

import json
import subprocess
import sys
from base64 import b64encode
from fnmatch import fnmatchcase
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import quote_plus
from zipfile import ZipFile

from factory.aws.accounts import session
from factory.plant import encoded, ms
from servers.aws import REGION, aws_variables, tool

ROOT = Path(__file__).resolve().parents[3]
ACCOUNT = f"{REGION}:123456789012"
NAMES = {
    "processor": "DataProcessor",
    "aggregator": "GraphAggregator5m",
    "presigner": "SnapshotPresigner",
    "alerts": "RiskAlertDispatcher",
}
_IN_LAMBDA = ("boto3", "botocore", "dateutil", "jmespath", "s3transfer", "six", "urllib3")

# The fewest factories whose list alone is over Lambda's 4 KB, and who share one trigger.
FLEET_IDS = [f"{number:04}".rjust(36, "f") for number in range(111)]


class Package:
    """The zip, unpacked beside what Lambda's runtime has and nothing else."""

    def __init__(self, folder):
        self.python, self.zip = tool("python3.12", "conda/bin"), folder / "lambda.zip"
        options = ["--output", self.zip, "--python", self.python]
        subprocess.run([sys.executable, ROOT / "deploy" / "lambda_zip.py", *options], check=True)
        with ZipFile(self.zip) as file:
            file.extractall(folder / "task")
        (folder / "runtime").mkdir()
        for origin in (Path(find_spec(it).origin) for it in _IN_LAMBDA):
            path = origin.parent if origin.stem == "__init__" else origin
            (folder / "runtime" / path.name).symlink_to(path)
        self.variables = {"PYTHONPATH": f"{folder / 'task'}:{folder / 'runtime'}"}


class FunctionError(Exception):
    pass


class Function:
    """Every call that it makes must be one that its role allows."""

    def __init__(self, name, package, endpoint):
        self.settings = session().client("lambda").get_function_configuration(FunctionName=name)
        self.permissions, self.used = permissions(name, "handler"), set()
        variables = self.settings["Environment"]["Variables"] | aws_variables(endpoint)
        runtime = Path(__file__).with_name("runtime.py")
        self.process = subprocess.Popen(
            [package.python, "-S", "-P", runtime, self.settings["Handler"]],
            env=variables | package.variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def __call__(self, event, second):
        print(
            json.dumps({"event": event, "now_ms": ms(second)}), file=self.process.stdin, flush=True
        )
        result = json.loads(self.process.stdout.readline())
        self.calls = result["calls"]
        for need in (it for call in self.calls for it in _needs(call)):
            allowing = {it for it in self.permissions if all(map(fnmatchcase, need, it))}
            assert allowing, f"The role does not allow {need}."
            self.used |= allowing
        if "error" in result:
            raise FunctionError(result["error"])
        return result["answer"]


class Deployment:
    def __init__(self, prefix, bucket, package, endpoint):
        self.prefix, self.bucket, self.table = prefix, bucket, f"{prefix}-DynamoDB-FactoryStatus"
        self.functions = {
            key: Function(f"{prefix}-Lambda-{name}", package, endpoint)
            for key, name in NAMES.items()
        }
        self.processor, self.aggregator, self.presigner, self.alerts = self.functions.values()
        self.secret = self.variables("alerts")["ALERT_WEBHOOK_SECRET_ID"]
        self.queue_url = self.variables("processor").get("BATCH_QUEUE_URL")

    def variables(self, function):
        return self.functions[function].settings["Environment"]["Variables"]

    def publish(self, message, second, publisher="north"):
        """Do as the IoT rule does."""
        body = b64encode(*encoded(message)).decode()
        kind = message.get("source_type") if isinstance(message, dict) else None
        topic = f"aegis/{publisher}/{kind or 'factory_state'}"
        return self.process({"mqtt_topic": topic, "body_base64": body}, second)

    def process(self, event, second):
        """Call the processor, and then the alerts function as the bucket would."""
        answer = self.processor(event, second)
        keys = [it["params"]["Key"] for it in self.processor.calls if it["name"] == "PutObject"]
        for key in (it for it in keys if fnmatchcase(it, "processed/*/state_snapshot/*.json")):
            self.alerts(object_created(key), second)
        return answer

    def drain(self, second):
        """Give the processor what waits in the queue of batches, as Lambda would."""
        if self.queue_url:
            self.processor({"Records": received(self.queue_url)}, second)

    def set_webhooks(self, text):
        session().client("secretsmanager").put_secret_value(SecretId=self.secret, SecretString=text)

    def close(self):
        for function in self.functions.values():
            function.process.communicate()

    def empty(self):
        self.set_webhooks("{}")
        table = session().resource("dynamodb").Table(self.table)
        with table.batch_writer() as batch:
            for key in table.scan(ProjectionExpression="pk, sk")["Items"]:
                batch.delete_item(key)
        session().resource("s3").Bucket(self.bucket).objects.delete()
        if self.queue_url:
            received(self.queue_url)


def object_created(key):
    return {"Records": [{"s3": {"object": {"key": quote_plus(key, "/")}}}]}


def received(queue_url):
    """Empty a queue, and return its messages as the records of a Lambda event."""
    sqs, records = session().client("sqs"), []
    while found := sqs.receive_message(QueueUrl=queue_url, MaxNumberOfMessages=10).get("Messages"):
        records += [{"eventSource": "aws:sqs", "body": it["Body"]} for it in found]
        done = [{"Id": it["MessageId"], "ReceiptHandle": it["ReceiptHandle"]} for it in found]
        sqs.delete_message_batch(QueueUrl=queue_url, Entries=done)
    return records


def permissions(role, policy):
    """Return `(action, resource, partition key)` for all that a role's policy allows."""
    found = session().client("iam").get_role_policy(RoleName=role, PolicyName=policy)
    return allowed_by(found["PolicyDocument"])


def allowed_by(document):
    def each(value):
        return [value] if isinstance(value, str) else value

    def keys(statement):
        like = statement.get("Condition", {}).get("ForAllValues:StringLike", {})
        return like.get("dynamodb:LeadingKeys", [""])

    assert {it["Effect"] for it in document["Statement"]} == {"Allow"}
    return {
        (action, resource, key)
        for it in document["Statement"]
        for action in each(it["Action"])
        for resource in each(it["Resource"])
        for key in keys(it)
    }


def _needs(call):
    service, params = call["service"], call["params"]
    action = f"{service}:{call['name']}"
    if service == "dynamodb":
        for table, pk in _partitions(params):
            yield action, f"arn:aws:dynamodb:{ACCOUNT}:table/{table}", pk["S"]
    elif service == "s3":
        bucket = f"arn:aws:s3:::{params['Bucket']}"
        if "Key" in params:
            yield action, f"{bucket}/{params['Key']}", ""
        if "Key" not in params or call.get("was_absent"):  # Or S3 would answer 403, not 404.
            yield "s3:ListBucket", bucket, ""
    elif service == "sqs":
        yield action, f"arn:aws:sqs:{ACCOUNT}:{params['QueueUrl'].rpartition('/')[2]}", ""
    else:
        yield action, params["SecretId"], ""


def _partitions(params):
    if batches := params.get("RequestItems"):
        return [(name, it["PutRequest"]["Item"]["pk"]) for name in batches for it in batches[name]]
    key = params.get("Key") or params.get("Item")
    return [(params["TableName"], key["pk"] if key else params["ExpressionAttributeValues"][":pk"])]
