import json
import ssl
import sys
from urllib.parse import parse_qs, urlsplit

import pytest
from servers.mosquitto import Mosquitto
from servers.process import HOST, free_port, wait_until

from tailrace import DataError
from tailrace.factory.edge.adapter import Adapter
from tailrace.factory.edge.kubernetes import Kubernetes
from tailrace.factory.edge.settings import Settings

NOW = 1_780_913_100_000  # 2026-06-08T10:05:00Z


def member(name, ready):
    conditions = [{"type": "DiskPressure", "status": "True"}, {"type": "Ready", "status": ready}]
    status = {"conditions": conditions, "nodeInfo": {"kubeletVersion": "v1.30.2"}}
    return {"metadata": {"name": name}, "status": status}


def pod(name, day, phase, *containers):
    statuses = [{"ready": ready, "restartCount": restarts} for ready, restarts in containers]
    return {
        "metadata": {"name": name, "creationTimestamp": f"2026-06-0{day}T00:00:00Z"},
        "spec": {"nodeName": "worker-2"} if containers else {},
        "status": {"phase": phase} | ({"containerStatuses": statuses} if containers else {}),
    }


CLUSTER = {
    "/api/v1/nodes": [member("Master", "True"), member("worker-1", "Unknown"), member("x", "True")],
    "/api/v1/namespaces/monitoring/pods": [
        pod("bme280-sensor-new", 2, "Running", (True, 3), (True, 5)),
        pod("bme280-sensor-old", 1, "Failed", (False, 9)),
        pod("influxdb2-a", 1, "Running", (True, 0)),
        pod("grafana-a", 1, "Pending"),
    ],
    "/api/v1/namespaces/ai-apps/pods": [
        pod("safe-edge-audio-a", 1, "Running", (True, 0), (False, 1))
    ],
}


def kubernetes(request):
    return 200, {"kind": "List", "items": CLUSTER[request.path]}


def prometheus(request):
    [query] = parse_qs(urlsplit(request.path).query)["query"]
    values = {
        "node_uname_info": ["1", "1"],
        'node_cpu_seconds_total{mode="idle"}[2m]': ["0.876543", "1.02"],
        "node_memory_MemAvailable_bytes": ["0.25", "NaN"],
        'node_filesystem_avail_bytes{mountpoint="/"}': ["0.5"],
    }
    [shares] = [each for metric, each in values.items() if metric in query]
    names = [{"nodename": it} if "uname" in query else {} for it in ("master", "Worker_1")]
    result = [
        {"metric": {"instance": f"node{number}:9100"} | names[number], "value": [NOW / 1000, share]}
        for number, share in enumerate(shares)
    ]
    return 200, {"status": "success", "data": {"resultType": "vector", "result": result}}


@pytest.fixture
def plant(influxdb, serve, tmp_path):
    """The settings of a plant with an empty database."""
    influxdb.create(tmp_path.name)
    urls = {"INFLUXDB_URL": influxdb.url, "PROMETHEUS_URL": serve(prometheus)}
    return urls | {"K8S_URL": serve(kubernetes), "INFLUXDB_DATABASE": tmp_path.name}


@pytest.fixture
def record(influxdb, plant):
    return lambda *lines: influxdb.write(plant["INFLUXDB_DATABASE"], *lines)


def test_window_is_averaged(plant, record, settings):
    sensor, camera = "environment_data,node=Worker-2,location=a", "ai_detection,node=worker_1"
    record(
        f"{sensor} temperature=99,humidity=99,pressure=99 {NOW - 3000}",
        f"{sensor} temperature=20,humidity=40,pressure=1000 {NOW - 2999}",
        f"{sensor} temperature=21,humidity=0 {NOW - 2000}",
        f"{sensor} temperature=99,humidity=99,pressure=99 {NOW + 1}",
        *(
            f"{camera} fire_detected={n == 1},fallen_detected={n // 2}i {NOW - n * 1000 // 2}"
            for n in (1, 2, 3)
        ),
    )
    message = Adapter(settings(**plant)).factory_state(NOW)
    assert message["message_id"] == "factory-a:factory_state:worker2:2026-06-08T10:04:59.500Z"
    assert (message["environment_type"], message["input_module_type"]) == ("physical-rpi", "sensor")
    assert list(message["payload"]["sensor"].values()) == [2, 20.5, 20, 1000]
    assert list(message["payload"]["ai_result"].values()) == [3, 0.3333, 0.6667, None, "none"]


def test_empty_window_has_no_samples_however_many_older_rows(plant, record, settings):
    record(*(f"environment_data,node=a temperature=20 {NOW - n * 60_000}" for n in range(1, 6)))
    message = Adapter(settings(**plant)).factory_state(NOW)
    assert message["message_id"] == "factory-a:factory_state:cluster:2026-06-08T10:05:00Z"
    assert list(message["payload"]["sensor"].values()) == [0, None, None, None]
    assert list(message["payload"]["ai_result"].values()) == [0, None, None, None, "none"]


@pytest.mark.parametrize(
    ("sounds", "expected"),
    [
        ([("talk", 0, 0.9)], "none"),
        ([("bang", 1, 0.1), ("bang", 1, 0.1), ("cry", 1, 0.9)], "bang"),
        ([("bang", 1, 0.5), ("cry", 1, 0.9)], "cry"),
        ([(None, 1, 0.5)], "abnormal_sound"),
    ],
)
def test_most_dangerous_sound_is_named(plant, record, settings, sounds, expected):
    for number, (label, danger, confidence) in enumerate(sounds):
        series = "acoustic_detection" + (f",event_type={label}" if label else "")
        record(f"{series} is_danger={danger}i,confidence={confidence} {NOW - number}")
    payload = Adapter(settings(**plant)).factory_state(NOW)["payload"]
    assert payload["ai_result"]["abnormal_sound"] == expected


def test_missing_database_is_a_failure_not_an_empty_window(plant, settings):
    with pytest.raises(DataError, match="cannot read the database absent"):
        Adapter(settings(**plant | {"INFLUXDB_DATABASE": "absent"})).factory_state(NOW)


def test_times_may_be_nanoseconds_and_a_login_is_sent_as_basic(serve, settings):
    def answer(request):
        assert request.headers["Authorization"] == "Basic bWU6cEBzcw=="
        series = {"columns": ["time", "temperature"], "values": [[(NOW - 1000) * 10**6, 20]]}
        return 200, {"results": [{"series": [series]}, {}, {}]}

    adapter = Adapter(settings(INFLUXDB_URL=serve(answer).replace("//", "//me:p%40ss@")))
    assert adapter.factory_state(NOW)["source_timestamp"] == "2026-06-08T10:04:59Z"


def test_cluster_is_described(plant, record, settings):
    record(*(f"environment_data,node=n{n} temperature=20 {NOW - n * 60_000}" for n in (2, 1, 3)))
    payload = Adapter(settings(**plant)).infra_state(NOW)["payload"]
    assert [list(node.values()) for node in payload["nodes"]] == [
        ["master", "control-plane", True, 12.35, 75, 50, "ok"],
        ["worker1", "failover-standby", False, 0, None, None, "not_ready"],
        ["x", "unknown", True, None, None, None, "ok"],
    ]
    assert [list(each.values())[1:] for each in payload["workloads"]] == [
        ["bme280-sensor", "Running", True, 2, 2, 8, "worker2"],
        ["influxdb", "NotFound", False, 0, 0, 0, "unknown"],
        ["prometheus", "NotFound", False, 0, 0, 0, "unknown"],
        ["grafana", "Pending", False, 0, 0, 0, "unknown"],
        ["safe-edge-integrated-ai", "NotFound", False, 0, 0, 0, "unknown"],
        ["safe-edge-audio", "Running", False, 1, 2, 1, "worker2"],
    ]
    assert payload["node_summary"] == {"total": 3, "ready": 2, "not_ready": 1}
    assert payload["workload_summary"] == {"total": 6, "running": 1, "not_running": 5}
    assert payload["devices"] == {
        "bme280": {"available": True, "last_seen_at": "2026-06-08T10:04:00Z"},
        "camera": {"available": False, "last_seen_at": None},
        "microphone": {"available": False, "last_seen_at": None},
    }


def test_cluster_is_described_without_prometheus_or_influxdb(plant, settings):
    away = dict.fromkeys(["PROMETHEUS_URL", "INFLUXDB_URL"], f"http://{HOST}:{free_port()}")
    payload = Adapter(settings(**plant | away)).infra_state(NOW)["payload"]
    assert [node["cpu_usage_percent"] for node in payload["nodes"]] == [None] * 3
    assert payload["devices"]["bme280"] == {"available": True, "last_seen_at": None}


def test_service_account_is_used_in_a_pod(serve, tmp_path):
    Mosquitto(tmp_path, tls=True)  # Never started: it makes the certificates.
    (tmp_path / "token").write_text("secret\n")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "server.crt", tmp_path / "server.key")

    def guarded(request):
        return (
            kubernetes(request)
            if request.headers["Authorization"] == "Bearer secret"
            else (401, {})
        )

    environment = {
        "KUBERNETES_SERVICE_HOST": HOST,
        "KUBERNETES_SERVICE_PORT": str(urlsplit(serve(guarded, tls)).port),
        "AEGIS_K8S_SERVICE_ACCOUNT_DIR": str(tmp_path),
    }
    assert [it.is_ready for it in Kubernetes(Settings(environment)).nodes()] == [True, False, True]


def test_kubectl_is_used_elsewhere(tmp_path):
    cluster, kubectl = Kubernetes(Settings({"PATH": str(tmp_path)})), tmp_path / "kubectl"
    with pytest.raises(DataError, match="AEGIS_K8S_URL"):
        cluster.nodes()
    answer = f"json.dumps({{'items': {CLUSTER}[sys.argv[3]]}})"
    kubectl.write_text(f"#!{sys.executable}\nimport json, sys\nprint({answer})")
    kubectl.chmod(0o700)
    assert len(cluster.pods("monitoring")) == 4


def test_command_goes_on_after_failures_until_sigterm(plant, serve, edge, outbox):
    failing = {"K8S_URL": serve(lambda _: (500, {})), "FACTORY_STATE_INTERVAL_SECONDS": 0.05}
    process = edge("adapt", **plant | failing)
    wait_until(lambda: len(list(outbox.waiting())) > 3)
    process.terminate()
    assert process.wait(20) == 0
    assert "No infra_state" in process.stderr.read()


def test_command_prints_one_type(plant, edge):
    output, _ = edge("adapt", "--once", "infra_state", "--print", **plant).communicate()
    assert json.loads(output)["payload"]["cluster"]["kubernetes_version"] == "v1.30.2"
