"""A stand-in for Databento's live gateway, on this machine, for its real client to talk to."""

import hashlib
import socket
import struct
import threading
from contextlib import contextmanager

import databento
import databento_dbn as dbn

KEY = "db-made-up-key-for-tests-0000000"
DATASET = "XNAS.ITCH"
_CHALLENGE = "a-challenge"


def notice(code, text=""):
    return dbn.SystemMsg(2**61, text, code)


class Link:
    """One connection, which has logged in, subscribed and asked for its session to start."""

    def __init__(self, connection, number):
        self._connection, self.subscriptions = connection, []
        with connection.makefile() as lines:
            connection.sendall(f"lsg_version=0.0.0\ncram={_CHALLENGE}\n".encode())
            digest = hashlib.sha256(f"{_CHALLENGE}|{KEY}".encode()).hexdigest()
            assert _fields(next(lines))["auth"] == f"{digest}-{KEY[-5:]}"
            connection.sendall(f"success=1|session_id={number}\n".encode())
            while "start_session" not in (fields := _fields(next(lines))):
                self.subscriptions.append(fields)

    def begin(self, names):
        metadata = dbn.Metadata(DATASET, 0, None, dbn.SType.INSTRUMENT_ID, None)
        acks = [notice(dbn.SystemCode.SUBSCRIPTION_ACK) for _ in self.subscriptions]
        self.send([metadata, *acks, *names])

    def send(self, records):
        self._connection.sendall(b"".join(map(bytes, records)))

    def reset(self):
        """Make closing abrupt, as when a link is lost."""
        self._connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


@contextmanager
def gateway(names, *sessions, quotes="mbo", start=None, **options):
    """Yield a subscribed client. Its connections get those lists of records, one each.

    It answers at once. A list that ends with None is cut off, once the client has the rest.
    """
    received, links = threading.Semaphore(0), []

    def serve():
        for number, records in enumerate(sessions):
            connection, _ = server.accept()
            with connection:
                links.append(link := Link(connection, number))
                link.begin(names)
                link.send(filter(None, records))
                if records[-1] is None:
                    link.send([notice(dbn.SystemCode.END_OF_INTERVAL)])
                    received.acquire(timeout=30)
                    link.reset()

    def on_record(record):
        if getattr(record, "code", None) == dbn.SystemCode.END_OF_INTERVAL:
            received.release()

    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        client = databento.Live(KEY, gateway="127.0.0.1", port=server.getsockname()[1], **options)
        client.add_callback(on_record)
        for schema in (quotes, "imbalance"):
            client.subscribe(DATASET, schema, start=start)
        yield client
        thread.join(30)
    assert len(links) == len(sessions)


def _fields(line):
    return dict(field.split("=", 1) for field in line.strip().split("|"))
