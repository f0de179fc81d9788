"""What an application inside the server needs of it: replies, limits, threads and safe inserts."""

from tailrace.api.alerts import ApplicationAlert
from tailrace.api.appender import Appender
from tailrace.model.health import Health
from tailrace.server.bodies import check_length, chunks
from tailrace.server.inserts import upload
from tailrace.server.replies import Refusal, error_reply, json_reply
from tailrace.server.roles import ADMIN_ONLY, ReadRoute, Role, RoleRoute, WriteRoute, is_admin
from tailrace.server.service import service_of
from tailrace.server.streams import Streamed, Wire
from tailrace.server.web.files import Folder, browser_reply, text_reply
from tailrace.server.web.pages import Page

__all__ = [
    "ADMIN_ONLY",
    "Appender",
    "ApplicationAlert",
    "Folder",
    "Health",
    "Page",
    "ReadRoute",
    "Refusal",
    "Role",
    "RoleRoute",
    "Streamed",
    "Wire",
    "WriteRoute",
    "browser_reply",
    "check_length",
    "chunks",
    "error_reply",
    "is_admin",
    "json_reply",
    "service_of",
    "text_reply",
    "upload",
]
