"""What an application inside the server needs of it: replies, limits, threads and safe inserts."""

from tailrace.api.alerts import ApplicationAlert
from tailrace.api.appender import Appender
from tailrace.model.health import Health
from tailrace.server.bodies import check_length, chunks
from tailrace.server.inserts import upload
from tailrace.server.replies import Refusal, error_reply, json_reply
from tailrace.server.roles import Role, RoleRoute
from tailrace.server.service import service_of
from tailrace.server.streams import Streamed, Wire
from tailrace.server.web.files import Folder, browser_reply, text_reply
from tailrace.server.web.pages import Page

__all__ = [
    "Appender",
    "ApplicationAlert",
    "Folder",
    "Health",
    "Page",
    "Refusal",
    "Role",
    "RoleRoute",
    "Streamed",
    "Wire",
    "browser_reply",
    "check_length",
    "chunks",
    "error_reply",
    "json_reply",
    "service_of",
    "text_reply",
    "upload",
]
