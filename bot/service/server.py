"""Starts a process of the service with the parts that it is to have, and stops them in good order."""

import signal
import socket
import threading
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import uvicorn

from bot.errors import UserError
from bot.github.app import App
from bot.jobs import database, isolation
from bot.jobs.environment import Config, drop_secret_variables, make_data_dir, operator_token
from bot.jobs.job import Job, Kind
from bot.jobs.lease import Lease, worker_name
from bot.jobs.logs import hidden, log, start_logging
from bot.jobs.queue import APP_JOBS, WATCH_JOBS, Queue
from bot.jobs.store import Store
from bot.jobs.timers import recover_jobs, repeating
from bot.service.health import Health
from bot.service.metrics import Metrics
from bot.service.web import build_web
from bot.service.webhook import Webhook
from bot.service.worker import Worker
from bot.watch.scheduler import Scheduler

NICENESS = 5  # of jobs beside a webhook, which goes first
_TICK_SECONDS = 1
_TIDY_SECONDS = 60


@dataclass(frozen=True)
class Role:
    """`serve`, `worker` and `watch` differ only in this."""

    host: str
    port: int | None  # None for no routes at all
    webhook: bool = False
    works: bool = True
    watch_list: Path | None = None
    output: Path | None = None


def serve(config: Config, role: Role) -> None:
    if role.webhook:
        config = config.model_copy(update={"niceness": NICENESS})
    credentials = config.credentials
    app = App(config.host, credentials.app_id, credentials.private_key) if credentials else None
    make_data_dir(config.data_dir)
    with ExitStack() as stack:
        name = stack.enter_context(worker_name(config.data_dir))
        listener = None if role.port is None else stack.enter_context(_bind(role.host, role.port))
        token = operator_token(config.data_dir)
        for secret in (credentials and credentials.webhook_secret, token, config.token):
            stack.enter_context(hidden(secret or ""))
        engine = stack.enter_context(database.opened(config.database_url))
        store, queue, lease = Store(engine), Queue(engine), Lease(engine, name, config.takeover_seconds)
        scheduler = None
        if role.watch_list:
            scheduler = Scheduler(config, role.watch_list, role.output, engine, queue)

        drop_secret_variables()
        if role.works:
            isolation.prepare()
            isolation.warm_up()
        start_logging()
        metrics = Metrics(store, queue, lease)
        worker = Worker(config, app, engine, queue, metrics, lease)
        health, webhook = Health(store, queue, has_webhook=role.webhook), None
        if role.webhook and credentials:
            webhook = Webhook(credentials.webhook_secret, queue, metrics, health, config.settle_seconds)
        web = build_web(config, token, store, queue, metrics, health, webhook, scheduler)
        server = uvicorn.Server(
            uvicorn.Config(web, log_config=None, access_log=False, timeout_graceful_shutdown=5)
        )
        # uvicorn passes a signal on once it has stopped, which would end the process before its jobs.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)

        queues = [*([APP_JOBS] if app else []), WATCH_JOBS] if role.works else []
        if queues:
            lease.renew()
            stack.callback(lease.release)
            stack.enter_context(repeating("lease", lease.renewal_seconds, lease.renew))
        stack.callback(_drain, queue, lease, config.shutdown_seconds)
        queue.work(worker.perform, name, config.concurrency, queues)
        stack.enter_context(repeating("takeover", lease.renewal_seconds, lambda: recover_jobs(queue, lease)))
        stack.enter_context(repeating("health", lease.renewal_seconds, health.probe))
        worker.tidy()
        stack.enter_context(repeating("tidying", _TIDY_SECONDS, worker.tidy))
        if app:
            _start_sweeps(stack, queue, config.sweep_seconds, at_once=role.webhook)
        if scheduler:
            stack.enter_context(
                repeating("schedule", _TICK_SECONDS, lambda: scheduler.tick(time.time()), at_once=True)
            )

        about = {"worker": name, "queues": queues, "data_dir": str(config.data_dir)}
        if listener:
            listener.listen(2048)
            log("listening", host=role.host, port=listener.getsockname()[1], **about)
            server.run([listener])
        else:
            log("working", **about)
            while not server.should_exit:
                time.sleep(0.1)


def _start_sweeps(stack: ExitStack, queue: Queue, seconds: int, at_once: bool) -> None:
    """GitHub does not resend what we missed, as while the webhook was down."""
    if at_once:
        queue.add_every(0, Job(Kind.SWEEP, delivery="start"))
    timed = Job(Kind.SWEEP, delivery="timer")
    stack.enter_context(repeating("sweep", min(seconds / 4, 30), lambda: queue.add_every(seconds, timed)))


def _drain(queue: Queue, lease: Lease, seconds: int) -> None:
    log("stopping", patience=seconds)
    impatience = threading.Timer(seconds, lease.stopping.set)
    impatience.start()
    queue.stop(seconds + 5)
    impatience.cancel()
    lease.stopping.set()
    log("stopped")


def _bind(host: str, port: int) -> socket.socket:
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        raise UserError(f"cannot listen on {host} port {port}: {error.strerror}") from None
    return listener
