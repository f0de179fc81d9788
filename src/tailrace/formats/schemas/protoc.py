"""From .proto text to descriptors, with the protoc that grpcio-tools carries.

It runs as a process of its own, since it writes its errors to standard error.
"""

import subprocess
import sys
from base64 import b64decode
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from google.protobuf.descriptor import FileDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from tailrace.formats.schemas.documents import Document

_MAIN = "tailrace-schema.proto"
# A registry knows these, and Google's, without a reference.
_BUILT_IN = {
    "confluent/meta.proto": """
        syntax = "proto3";
        package confluent;
        import "google/protobuf/descriptor.proto";
        message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }
    """,
    "confluent/type/decimal.proto": """
        syntax = "proto3";
        package confluent.type;
        message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }
    """,
}


def compile_schema(document: Document) -> FileDescriptor:
    outcome = _outcome(document)
    if isinstance(outcome, str):
        raise ValueError(outcome)
    return outcome


@lru_cache(maxsize=256)
def _outcome(document: Document) -> FileDescriptor | str:
    """A failure is kept too, or each record of a broken schema would start a process."""
    try:
        return _compile(document)
    except ValueError as error:
        return str(error)


def _compile(document: Document) -> FileDescriptor:
    texts = {each.name: each.document.text for each in document.all_references()}
    with TemporaryDirectory() as folder:
        _write_files(Path(folder), {**_BUILT_IN, **texts, _MAIN: document.text})
        files = FileDescriptorSet.FromString(_run_protoc(Path(folder))).file
    pool = DescriptorPool()
    for file in files:
        pool.Add(file)
    main: FileDescriptor = pool.FindFileByName(_MAIN)
    return main


def _write_files(folder: Path, texts: dict[str, str]) -> None:
    compiled = FileDescriptorSet()
    for name, text in texts.items():
        if PurePosixPath(name).is_absolute() or ".." in name or "\\" in name or ":" in name:
            raise ValueError(f"it imports {name}, which is not a relative path")
        if file := _descriptor(text):
            file.name = name
            compiled.file.append(file)
        else:
            path = folder / "text" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
    (folder / "text").mkdir(exist_ok=True)
    (folder / "in").write_bytes(compiled.SerializeToString())


def _descriptor(text: str) -> FileDescriptorProto | None:
    """Some clients register a descriptor in base64, and some registries give that back."""
    try:
        return FileDescriptorProto.FromString(b64decode(text, validate=True))
    except (ValueError, DecodeError):
        return None


def _run_protoc(folder: Path) -> bytes:
    command = [sys.executable, "-m", "grpc_tools.protoc", "-Itext", f"-I{_google_types()}"]
    command += ["--descriptor_set_in=in", "--descriptor_set_out=out", "--include_imports", _MAIN]
    done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode != 0:
        lines = done.stderr.decode(errors="replace").replace(f"text/{_MAIN}:", "line ").splitlines()
        raise ValueError(f"it is not valid Protobuf ({'; '.join(lines[:3])})")
    return (folder / "out").read_bytes()


def _google_types() -> str:
    """Return the mapping of google/type to where googleapis-common-protos has those files."""
    spec = find_spec("google.type.date_pb2")
    assert spec is not None and spec.origin is not None
    return f"google/type={Path(spec.origin).parent}"
