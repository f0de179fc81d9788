"""Reading nodes and pods: from a named URL, with a pod's service account, or through kubectl."""

import ssl
import subprocess
from pathlib import Path
from urllib.parse import quote

from msgspec import Struct, field

from tailrace import DataError
from tailrace.factory.edge.settings import Settings
from tailrace.factory.web import decode, request

_SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


class _Metadata(Struct, rename="camel"):
    name: str
    creation_timestamp: str | None = None  # Always UTC in whole seconds, so it sorts as text.


class _Condition(Struct):
    type: str
    status: str


class _NodeInfo(Struct, rename="camel"):
    kubelet_version: str = ""


class _NodeStatus(Struct, rename="camel"):
    conditions: list[_Condition] = []
    node_info: _NodeInfo = field(default_factory=_NodeInfo)


class Node(Struct):
    metadata: _Metadata
    status: _NodeStatus = field(default_factory=_NodeStatus)

    @property
    def is_ready(self) -> bool:
        return _Condition("Ready", "True") in self.status.conditions


class _Container(Struct, rename="camel"):
    ready: bool = False
    restart_count: int = 0


class _PodSpec(Struct, rename="camel"):
    node_name: str = "unknown"


class _PodStatus(Struct, rename="camel"):
    phase: str = "Unknown"
    container_statuses: list[_Container] = []


class Pod(Struct):
    metadata: _Metadata
    spec: _PodSpec = field(default_factory=_PodSpec)
    status: _PodStatus = field(default_factory=_PodStatus)


class _Nodes(Struct):
    items: list[Node]


class _Pods(Struct):
    items: list[Pod]


class Kubernetes:
    def __init__(self, settings: Settings) -> None:
        self._environment = settings.environment
        self._timeout_seconds = settings.number("K8S_TIMEOUT_SECONDS", 5)
        self._account = Path(settings.text("K8S_SERVICE_ACCOUNT_DIR", _SERVICE_ACCOUNT))
        self._url = settings.url("K8S_URL")

    def nodes(self) -> list[Node]:
        return decode(self._get("/api/v1/nodes"), _Nodes, "Kubernetes").items

    def pods(self, namespace: str) -> list[Pod]:
        path = f"/api/v1/namespaces/{quote(namespace, safe='')}/pods"
        return decode(self._get(path), _Pods, "Kubernetes").items

    def _get(self, path: str) -> bytes:
        if self._url:
            return request("GET", self._url + path, self._timeout_seconds)
        host = self._environment.get("KUBERNETES_SERVICE_HOST")
        if host and (self._account / "token").exists():
            return self._get_in_cluster(f"[{host}]" if ":" in host else host, path)
        return self._get_by_kubectl(path)

    def _get_in_cluster(self, host: str, path: str) -> bytes:
        url = f"https://{host}:{self._environment.get('KUBERNETES_SERVICE_PORT', 443)}{path}"
        token = (self._account / "token").read_text().strip()  # Read each time: it is rotated.
        tls = ssl.create_default_context(cafile=self._account / "ca.crt")
        headers = {"Authorization": f"Bearer {token}"}
        return request("GET", url, self._timeout_seconds, headers=headers, tls=tls)

    def _get_by_kubectl(self, path: str) -> bytes:
        try:
            return subprocess.run(
                ["kubectl", "get", "--raw", path],
                env=self._environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=self._timeout_seconds,
                check=True,
            ).stdout
        except subprocess.CalledProcessError as error:
            words = error.stderr.decode(errors="replace").strip()
            raise DataError(f"kubectl failed: {words}") from error
        except (OSError, subprocess.TimeoutExpired) as error:
            raise DataError(
                f"Cannot run kubectl: {error}.",
                fix="Run in a pod with a service account, install kubectl, or set AEGIS_K8S_URL.",
            ) from error
