"""What routes of one's own need of the server: its replies, its limits and its threads."""

from tailrace.server.bodies import check_length, chunks
from tailrace.server.inserts import upload
from tailrace.server.replies import Refusal, error_reply, json_reply
from tailrace.server.service import service_of

__all__ = [
    "Refusal",
    "check_length",
    "chunks",
    "error_reply",
    "json_reply",
    "service_of",
    "upload",
]
