"""What the pipeline needs of a table and of an object store. A failure of either raises.

No rule of the pipeline lives in a store, and none relies on a transaction: each is safe under
concurrent, repeated and reordered calls through `Table.swap` and keys that are the same on a retry.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol

from msgspec import Struct, json

LAST_KEY = "\U0010ffff"  # Sorts after any other text.


class Item(Struct, gc=False):
    """An item of the table. The items of one kind either all have a revision or none has."""

    pk: str
    sk: str
    body: bytes  # The other attributes, as a JSON object that is not empty.
    ttl: int | None = None  # Epoch seconds. From then on the item is absent, to every method.
    revision: int = 0  # 0 on what is only ever `put` and left to expire, and on an absent item.

    def document(self) -> bytes:
        """Return the body with the keys in it."""
        return b'{"pk":%b,"sk":%b,%b' % (json.encode(self.pk), json.encode(self.sk), self.body[1:])

    def attributes(self) -> dict[str, Any]:
        """Return the item as its readers know it."""
        attributes = {"pk": self.pk, "sk": self.sk, **json.decode(self.body)}
        return attributes if self.ttl is None else attributes | {"ttl": self.ttl}


class Table(Protocol):
    """Every read sees all the writes that have returned."""

    # How long after a writer has read its clock its items may still be on their way.
    write_lag_ms: int

    def get(self, pk: str, sk: str) -> Item | None: ...

    def query(
        self,
        pk: str,
        prefix: str,
        first: str = "",
        last: str = LAST_KEY,
        *,
        descending: bool = False,
        limit: int | None = None,
    ) -> Iterator[Item]:
        """Yield the items from `prefix + first` to `prefix + last`, both included, from all pages.

        Keys are ordered as text. The prefix names a kind of item, and ends with `#`.
        """

    def put(self, items: Sequence[Item]) -> None:
        """Write whatever is there, in any order. Of two items with one key, the later stays."""

    def swap(self, item: Item) -> bool:
        """Write the item, with its revision plus one, if the stored one still has its revision."""

    def remove(self, item: Item) -> None:
        """Delete an item that has a revision, unless the stored one has another by now."""

    def erase(self, pk: str) -> None:
        """Delete all the items of a partition."""


class Upload(Struct, frozen=True):
    """The one object that a presigned URL lets its holder write."""

    key: str
    content_type: str
    size_bytes: int
    sha256: str  # In lower-case hex.
    expires_in_seconds: int


class Objects(Protocol):
    bucket: str

    def get(self, key: str) -> bytes | None: ...

    def keys(self, prefix: str) -> Iterator[str]:
        """Yield the keys that start with this. Those of one folder come in order."""

    def scan(self, prefix: str) -> Iterator[tuple[str, bytes]]:
        """Yield the same keys, each with its body."""

    def put(self, objects: Mapping[str, bytes]) -> None:
        """Write these bodies under their keys, whatever is there."""

    def erase(self, folder: str) -> None:
        """Delete all the objects in a folder, whose name ends with `/`, and in those below it."""

    def presign(self, upload: Upload) -> tuple[str, dict[str, str]]:
        """Return a URL to PUT to, and the headers that must go with it."""


class Deferral(Protocol):
    """Lets several batches share one commit. Any other write or read commits them first."""

    @property
    def is_waiting(self) -> bool: ...

    def deferred(self) -> AbstractContextManager[object]:
        """Like `Stores.batch`, but the commit is put off."""

    def commit(self) -> None:
        """Raise if any batch that was put off since the last call has been lost."""


class Queue(Protocol):
    """Bodies that wait to be passed on. Each is added in a batch, and read after its commit."""

    def add(self, bodies: Mapping[int, bytes]) -> None:
        """Each has a number, which is higher than all before it."""

    def read(self, after: int, limit: int) -> dict[int, bytes]:
        """Return the first bodies past a number. It does not hurry a commit that was put off."""

    def last_number(self) -> int:
        """Return that of the newest body, or -1."""

    def discard(self, through: int) -> None:
        """Allow the bodies up to a number to be deleted. That has no commit of its own."""


class Stores(Struct, frozen=True):
    table: Table
    objects: Objects
    # What is written inside is one durable commit, where the stores can do that.
    batch: Callable[[], AbstractContextManager[object]] = nullcontext
    # Does a few ms of upkeep at each step, where the stores need any.
    tidy: Callable[[], Iterator[None]] = lambda: iter(())
    close: Callable[[], None] = lambda: None
    # Deletes, in steps, the objects of the days that have ended by a time. S3 has a rule for that.
    expire_objects: Callable[[int], Iterator[None]] = lambda before_ms: iter(())
    deferral: Deferral | None = None
    queue: Queue | None = None  # Only a data folder's own stores have one.
    shrink: Callable[[], None] = lambda: None  # Gives the space of what was deleted back.


def content_type(key: str) -> str:
    types = {
        "json": "application/json",
        "jpg": "image/jpeg",
        "jpeg": "image/jpeg",
        "png": "image/png",
    }
    return types.get(key.rpartition(".")[2].lower(), "application/octet-stream")
