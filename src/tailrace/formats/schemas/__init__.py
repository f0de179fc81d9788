"""The formats that have a schema: AVRO, PROTOBUF, PROTOBUF_NOSR and JSON_SR.

A format's library is imported when the format is first used.
"""

from tailrace.formats.schemas.subjects import Schemas

__all__ = ["Schemas"]
