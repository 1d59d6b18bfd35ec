"""Records as they come from Databento's live client, or from any iterable, as bytes."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from typing import Any

import databento_dbn
from databento_dbn import Metadata, SType, SymbolMappingMsg

from tapereader.errors import InputError
from tapereader.feeds.vendors.databento.dbn import check_version
from tapereader.live.feed.blocks import NEW_LINK
from tapereader.live.feed.replay import in_time_order
from tapereader.live.feed.spool import Spool

NAME = "the feed"
_LINK_CHECK = 0.1  # seconds between looks at a silent client, as in its own iterator

Arrivals = Generator[bytes | Metadata, None, None]


def arrivals(feed: Iterable[Any]) -> Arrivals:
    """Blocks of whole records, with the live client's replay of several schemas in time order."""
    batches = getattr(feed, "subscription_requests", ())
    requests = [request for batch in batches for request in batch]
    replayed = {request.schema for request in requests if request.start is not None}
    is_client = hasattr(feed, "add_callback") and hasattr(feed, "block_for_close")
    with closing(_ClientReader(feed).blocks() if is_client else _iterated(feed)) as arriving:
        if replayed:
            yield from in_time_order(arriving, len(replayed))
        yield from arriving


class _ClientReader:
    """Takes each record on the client's own thread, however long we spend on earlier ones.

    The client's iterator would not do. It drops what comes before it is set up, and stops reading
    the socket while records wait, until the client takes its own silence for a dead link.
    """

    def __init__(self, client: Any) -> None:
        self._client, self._link = client, client.session_id
        self._spool = Spool()
        self._failure: Exception | None = None

    def blocks(self) -> Arrivals:
        self._client.add_callback(self._take)
        try:
            self._client.start()
        except ValueError as error:
            raise InputError(
                f"Databento's client cannot be started: {error}. Subscribe, and do not start it."
            ) from None
        try:
            while self._client.is_connected() and not self._failure:
                yield from self._waiting(_LINK_CHECK)
            yield from self._waiting(0)
            if self._failure:
                raise self._failure
            self._client.block_for_close()  # which raises if the link was lost
        finally:
            self._client.terminate()
            self._spool.close()

    def _waiting(self, wait: float) -> Iterator[bytes]:
        while block := self._spool.read(wait):
            _check_version(self._client)
            yield block

    def _take(self, record: Any) -> None:
        if self._failure:
            return
        try:
            if self._client.session_id != self._link:
                self._link = self._client.session_id
                self._spool.write(NEW_LINK)
            self._spool.write(bytes(record))
        except Exception as error:  # the client would only log it, and go on without the record
            self._failure = error


def _iterated(feed: Iterable[Any]) -> Arrivals:
    """One record at a time, so that nothing is read before it is needed."""
    # A client's own iterator has the client, which knows the mappings that the iterator dropped.
    client: Any = getattr(feed, "client", feed)
    link, is_first = getattr(client, "session_id", None), True
    for record in feed:
        if isinstance(record, Metadata):
            check_version(record.version, NAME)
            yield record
        elif not hasattr(record, "rtype"):
            raise InputError(f"{NAME} gave a {type(record).__name__}, not a DBN record.")
        else:
            if is_first:
                _check_version(client)
                yield from _known_mappings(client)
            if getattr(client, "session_id", None) != link:
                link = client.session_id
                yield NEW_LINK
            yield bytes(record)
        is_first = False


def _check_version(feed: Any) -> None:
    """Records that come without metadata are of the version that Databento's library makes."""
    metadata = getattr(feed, "metadata", None)
    check_version(metadata.version if metadata else databento_dbn.DBN_VERSION, NAME)


def _known_mappings(client: Any) -> Iterator[bytes]:
    raw, undefined = SType.from_str("raw_symbol"), databento_dbn.UNDEF_TIMESTAMP
    for instrument, symbol in dict(getattr(client, "symbology_map", {})).items():
        names = raw, str(symbol), raw, str(symbol)
        yield bytes(SymbolMappingMsg(0, instrument, 0, *names, undefined, undefined))
