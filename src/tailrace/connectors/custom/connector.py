"""Loads a user's file, and adds a connector for each URL scheme that it defines."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from tailrace.connectors.custom.definitions import MARKS, Definition, Kind
from tailrace.connectors.custom.sink import CustomSink
from tailrace.connectors.custom.source import CustomSource, offset_key
from tailrace.connectors.protocols import Input, Output, Sink, Source
from tailrace.connectors.registry import Registry
from tailrace.dataflow.dataflow import Dataflow
from tailrace.functions.user_files import run_file
from tailrace.model.errors import UsageError


class CustomConnector:
    def __init__(self, scheme: str, definitions: Mapping[Kind, Definition]) -> None:
        self._scheme, self._definitions = scheme, definitions

    def sources(
        self, inputs: Sequence[Input], dataflow: Dataflow, *, is_durable: bool
    ) -> list[Source]:
        keys = {offset_key(each) for each in inputs}
        if len(keys) < len(inputs):  # They would share one offset.
            raise UsageError("The same --input is given twice.")
        return [CustomSource(self._definition("source"), each, dataflow, keys) for each in inputs]

    def sink(self, output: Output) -> Sink:
        return CustomSink(self._definition("sink"), output)

    def _definition(self, kind: Kind) -> Definition:
        if kind not in self._definitions:
            (other,) = self._definitions.values()
            cause = f"{other.path} defines no {kind} for {self._scheme}://."
            raise UsageError(cause, fix=f'Add one with @{kind}("{self._scheme}").')
        return self._definitions[kind]


def load_connectors(registry: Registry, path: str) -> None:
    found: dict[str, dict[Kind, Definition]] = defaultdict(dict)
    for member in filter(callable, vars(run_file(path)).values()):
        for kind, scheme in getattr(member, "__dict__", {}).get(MARKS, ()):
            if found[scheme].setdefault(kind, Definition(member, path)).code is not member:
                raise UsageError(f"{path} defines two {kind}s for {scheme}://.")
    if not found:
        fix = "Mark one with @source or @sink, from tailrace.custom."
        raise UsageError(f"{path} defines no source or sink.", fix=fix)
    for scheme, definitions in found.items():
        registry.add(scheme, CustomConnector(scheme, definitions))
