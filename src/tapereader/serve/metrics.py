"""What `/metrics` reports. docs/service.md describes each."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from tapereader.serve import logs

ERRORS = (
    *("unauthorized", "forbidden", "bad_message", "too_large", "too_many_clients", "slow_client"),
    *("feed", "reload", "record", "internal"),
)
_LATENCIES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5)


class Metrics:
    """With a registry of their own, so that two services can share a process."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.latency = Histogram(
            "tapereader_latency_seconds",
            "From an instant's arrival to its answer.",
            buckets=_LATENCIES,
            registry=self.registry,
        )
        self.input_age = self._gauge("input_age_seconds", "The present age of the last instant.")
        self.frozen = self._gauge("feed_frozen", "1 while an instant is overdue.")
        self.version = self._gauge("model_version", "The version that last answered.", "model")
        self.clients = self._gauge("clients", "Open WebSockets.", "role")
        self.rows = self._counter("rows", "Rows answered.", "model", "quality")
        self._errors = self._counter("errors", "Refusals and failures.", "kind")
        for kind in ERRORS:
            self._errors.labels(kind)

    def error(self, kind: str, message: str | None, fault: BaseException | None = None) -> None:
        """Count an error, and log it if it has a message."""
        self._errors.labels(kind).inc()
        if message:
            logs.warn(kind, message, fault)

    def _gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"tapereader_{name}", meaning, labels, registry=self.registry)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"tapereader_{name}", meaning, labels, registry=self.registry)
