from contextlib import closing
from http.client import HTTPConnection

from factory.plant import reading
from servers.process import HOST


def test_a_node_is_cleared_over_http(up):
    server, statuses = up(), []
    server.post(reading(0, fire=0.99, node="gone"), reading(0))
    for _ in range(2):
        with closing(HTTPConnection(HOST, server.port, timeout=20)) as connection:
            connection.request("DELETE", "/factory/held/north/gone")
            statuses.append(connection.getresponse().status)
    [latest] = server.show("latest")
    assert (statuses, list(latest["held"]["nodes"])) == ([200, 404], ["pi"])
