"""Starts the webhook and its worker in one process, and stops them in good order."""

import fcntl
import logging
import os
import signal
import socket
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import uvicorn

from bot.errors import UserError
from bot.github.app import App
from bot.github.host import TOKEN_VARIABLES
from bot.service import database, isolation
from bot.service.config import SECRET_VARIABLES, Config, make_data_dir, operator_token
from bot.service.jobs import Job, Kind
from bot.service.logs import hidden, log, start_logging
from bot.service.metrics import Metrics
from bot.service.queue import Queue
from bot.service.store import Store
from bot.service.task import PRELOAD
from bot.service.web import build_web
from bot.service.worker import Worker

# DBOS gives unfinished jobs back to the worker of the same name, so this is the same at every start.
_WORKER_NAME = "serve"


def serve(config: Config, host: str, port: int) -> None:
    app = App(config.host, config.app_id, config.private_key)
    make_data_dir(config.data_dir)
    with ExitStack() as stack:
        stack.enter_context(_claim(config.data_dir))
        listener = stack.enter_context(_bind(host, port))
        token = operator_token(config.data_dir)
        for secret in (config.webhook_secret, token):
            stack.enter_context(hidden(secret))
        engine = database.connect(config.database_url)
        stack.callback(engine.dispose)
        database.migrate(engine)

        for name in (*SECRET_VARIABLES, *TOKEN_VARIABLES, "INT64BOT_PRIVATE_KEY_FILE"):
            os.environ.pop(name, None)
        isolation.preload(PRELOAD)
        start_logging()
        store, queue = Store(engine), Queue(engine)
        metrics = Metrics(store, queue)
        worker = Worker(config, app, store, queue, metrics)
        web = build_web(config, token, store, queue, metrics)
        server = uvicorn.Server(
            uvicorn.Config(web, log_config=None, access_log=False, timeout_graceful_shutdown=5)
        )
        # uvicorn passes a signal on once it has stopped, which would end the process before its jobs.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)

        stack.callback(_drain, queue, worker, config.shutdown_seconds)
        queue.work(worker.perform, _WORKER_NAME, config.concurrency)
        _sweep(queue, "start")
        stopping = threading.Event()
        stack.callback(stopping.set)
        threading.Thread(
            target=_keep_sweeping, args=(queue, config.sweep_seconds, stopping), daemon=True
        ).start()
        listener.listen(2048)
        log("listening", host=host, port=listener.getsockname()[1], data_dir=str(config.data_dir))
        server.run([listener])


def _sweep(queue: Queue, occasion: str) -> None:
    """GitHub does not resend what we missed."""
    queue.release_orphans()  # the sweep's own key may be one
    queue.add([Job(Kind.SWEEP, delivery=occasion)])


def _keep_sweeping(queue: Queue, seconds: int, stopping: threading.Event) -> None:
    while not stopping.wait(seconds):
        try:
            _sweep(queue, "timer")
        except Exception as error:  # the timer must outlive a database that is full or locked
            log("sweep not queued", logging.ERROR, reason=str(error))


def _drain(queue: Queue, worker: Worker, seconds: int) -> None:
    log("stopping", patience=seconds)
    impatience = threading.Timer(seconds, worker.stop.set)
    impatience.start()
    queue.stop(seconds + 5)
    impatience.cancel()
    log("stopped")


def _claim(folder: Path) -> IO[str]:
    """A second server would take the first one's running jobs for unfinished ones of its own."""
    lock = (folder / "serve.lock").open("w")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        raise UserError(f"another `int64bot serve` is using {folder}") from None
    return lock


def _bind(host: str, port: int) -> socket.socket:
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        raise UserError(f"cannot listen on {host} port {port}: {error.strerror}") from None
    return listener
