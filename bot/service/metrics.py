"""What `/metrics` tells Prometheus. No label comes from a payload, so their number is bounded."""

from collections import Counter as Tally

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from bot.jobs.lease import Lease
from bot.jobs.queue import Queue
from bot.jobs.store import Store


class Metrics:
    def __init__(self, store: Store, queue: Queue, lease: Lease) -> None:
        self._store, self._queue, self._lease = store, queue, lease
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self.deliveries = self._counter("deliveries", "Webhook deliveries", "result")
        self.jobs = self._counter("jobs", "Attempts at jobs", "kind", "result")
        self.actions = self._counter("actions", "What jobs decided and did", "action")
        self.webhook_seconds = self._histogram("webhook", "Time to answer", (0.01, 0.05, 0.1, 0.25, 1, 10))
        self.job_seconds = self._histogram("job", "Time an attempt took", (1, 5, 15, 60, 300, 900), "kind")
        self.cache_bytes = self._gauge("clone_cache_bytes", "Size of the clones that no job is using")
        self._queued = self._gauge("queued_jobs", "Jobs that have not ended", "state")
        self._workers = self._gauge("workers", "Processes that are alive and take jobs")
        self._failing = self._gauge("failing_jobs", "Jobs whose last attempt failed")
        self._repositories = self._gauge("repositories", "Repositories where the App is installed")
        self._findings = self._gauge("findings", "Findings on default branches", "confidence")
        self._open = self._gauge("open_pull_requests", "The bot's open pull requests")

    def exposition(self) -> bytes:
        repositories = self._store.repositories()
        snapshots = [row["snapshot"] for row in repositories if row["snapshot"]]
        for state, count in self._queue.depth().items():
            self._queued.labels(state).set(count)
        for confidence in ("high", "medium"):
            self._findings.labels(confidence).set(sum(item["count"][confidence] for item in snapshots))
        self._open.set(Tally(pull["state"] for item in snapshots for pull in item["pulls"])["open"])
        self._repositories.set(len(repositories))
        self._workers.set(len(self._lease.living()))
        self._failing.set(len(self._store.failures()))
        return generate_latest(self._registry)

    def _counter(self, name: str, text: str, *labels: str) -> Counter:
        return Counter(f"int64bot_{name}", text, labels, registry=self._registry)

    def _gauge(self, name: str, text: str, *labels: str) -> Gauge:
        return Gauge(f"int64bot_{name}", text, labels, registry=self._registry)

    def _histogram(self, name: str, text: str, buckets: tuple[float, ...], *labels: str) -> Histogram:
        return Histogram(f"int64bot_{name}_seconds", text, labels, registry=self._registry, buckets=buckets)
