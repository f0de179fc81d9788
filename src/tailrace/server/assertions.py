"""ASSERT TOPIC and ASSERT SCHEMA over HTTP. While one waits, it holds no lock and no thread."""

import asyncio
from time import monotonic

from tailrace.engine.topics import RETRY_SECONDS, Assertion, fault_of, patience_seconds
from tailrace.server.replies import BAD_STATEMENT, Body, Refusal
from tailrace.server.service import Service
from tailrace.sql.statements import AssertSchema


async def assertion_entity(service: Service, assertion: Assertion) -> Body:
    """Return once an assertion holds. If it does not by its TIMEOUT, refuse with 417."""
    backend, stops = service.db.engine.backend, list[Refusal]()
    seconds, most_seconds = patience_seconds(backend, assertion), service.limits.query_seconds
    if assertion.timeout_ms and seconds > most_seconds:
        cause = f"An assertion may wait for at most {most_seconds:g} seconds."
        raise Refusal(400, cause, "Shorten TIMEOUT, or raise --max-query-seconds.", BAD_STATEMENT)

    def check() -> asyncio.Future[str | None]:
        if backend.cluster:
            return service.in_scan_thread(lambda: fault_of(backend, assertion))
        return service.transact(lambda _: fault_of(backend, assertion))

    deadline = monotonic() + seconds
    with service.queries.hold(lambda refusal: stops.append(refusal)):
        while fault := await check():
            if stops or monotonic() >= deadline:
                raise stops[0] if stops else Refusal(417, fault)
            await asyncio.sleep(RETRY_SECONDS)
    if isinstance(assertion, AssertSchema):
        about = {"@type": "assert_schema", "subject": assertion.subject, "id": assertion.schema_id}
    else:
        about = {"@type": "assert_topic", "topicName": assertion.topic.text}
    return about | {"exists": assertion.exists}
