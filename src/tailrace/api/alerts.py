"""An alert whose episodes an application works out itself, as the factory pipeline does."""

from collections.abc import Iterable, Sequence

from tailrace.api.connection import Connection
from tailrace.model.alerts import AlertRow


class ApplicationAlert:
    """Its episodes are listed, acknowledged, muted and sent to targets as any other alert's are."""

    def __init__(self, db: Connection, name: str, labels: Sequence[str]) -> None:
        self._engine, self._name = db.engine, name
        with self._engine.transaction() as engine:
            engine.alerts.kinds[name] = list(labels)

    def firing(self) -> list[AlertRow]:
        with self._engine.transaction() as engine:
            rows = (episode.fired for episode in engine.alerts.state.episodes.firing())
            return [row for row in rows if row.alert == self._name and row.origin is None]

    def report(self, rows: Iterable[AlertRow]) -> None:
        """Take changes of episodes, in one commit. One that is known already is passed over."""
        with self._engine.transaction() as engine:
            episodes = engine.alerts.state.episodes
            for row in rows:
                if not episodes.has(row):
                    episodes.take(row)

    def is_muted(self, row: AlertRow) -> bool:
        with self._engine.transaction() as engine:
            return engine.alerts.is_muted(row)

    def is_acknowledged(self, row: AlertRow) -> bool:
        with self._engine.transaction() as engine:
            return engine.alerts.controls.is_acknowledged(row)
