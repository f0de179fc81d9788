from concurrent.futures import ThreadPoolExecutor
from threading import Event

from factory.plant import reading
from servers.process import wait_until

from tailrace.state.backup import back_up


def test_restored_pipeline_and_its_streams_agree(up, tmp_path):
    server, sent, stop = up(), [], Event()

    def load():
        while not stop.is_set():
            server.post(message := reading(3 * len(sent)))
            sent.append(message)

    with ThreadPoolExecutor() as pool:
        loading = pool.submit(load)
        try:
            wait_until(lambda: len(sent) > 5 and server.message_ids())
            acknowledged = {it["message_id"] for it in list(sent)}
            back_up(server.data, tmp_path / "copy")
            wait_until(lambda: len(sent) > len(acknowledged) + 20)
        finally:
            stop.set()
        loading.result()
    server.stop()
    server.data.rename(tmp_path / "old")
    (tmp_path / "copy").rename(server.data)
    assert [it["factory_id"] for it in server.show("latest")] == ["north"]
    server.start()
    wait_until(lambda: acknowledged <= set(server.message_ids()))
    # If the two files disagreed, a message that is sent again would be missing, or there twice.
    server.post(*sent)
    server.restart()
    assert server.message_ids() == sorted(it["message_id"] for it in sent)
