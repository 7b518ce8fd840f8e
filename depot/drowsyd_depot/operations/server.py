"""The depot's process: the web server, and one thread for each background job."""

import multiprocessing
import signal
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial

from django.conf import settings as django_settings
from django.core.wsgi import get_wsgi_application
from waitress.server import BaseWSGIServer, MultiSocketServer, create_server

from drowsyd.protocol.errors import DrowsydError
from drowsyd_depot.config import Config, WebSettings
from drowsyd_depot.fleet.roster_file import MAX_FILE_MB
from drowsyd_depot.ingest.subscriber import Subscriber, get_job_name
from drowsyd_depot.jobs import Job, clear_job_states, get_job_states
from drowsyd_depot.models import StateEntry
from drowsyd_depot.notifications.scheduler import create_notification_jobs
from drowsyd_depot.operations.directory_lock import lock_directory
from drowsyd_depot.operations.worker import run_worker
from drowsyd_depot.retention.expiry import delete_expired_records
from drowsyd_depot.statistics import segments

# During a backlog, ingesting alarms has priority over recomputing totals that will change again.
_BACKLOG_RECOMPUTE_DELAY_S = 120
_SUBSCRIBE_TIMEOUT_S, _JOIN_TIMEOUT_S = 5.0, 3.0
_MAX_WORKER_COUNT_KEY = "max_worker_count"


def _supervise_worker(config: Config, worker_number: int, stop_event: threading.Event) -> None:
    context = multiprocessing.get_context("spawn")
    process = context.Process(target=run_worker, args=(config, worker_number), daemon=True)
    process.start()
    while not stop_event.wait(0.5):
        if not process.is_alive():
            raise OSError(f"the worker process exited with status {process.exitcode}")
    process.terminate()
    process.join()


def _create_jobs(config: Config, stop_event: threading.Event) -> Iterator[Job]:
    settings = config.settings
    # The broker keeps a session for every worker that has ever run, so each needs a subscriber.
    session_count = max(settings.broker.workers, StateEntry.get_value(_MAX_WORKER_COUNT_KEY, 1))
    StateEntry.set_value(_MAX_WORKER_COUNT_KEY, session_count)
    subscribers = [Subscriber(config, number) for number in range(1, session_count + 1)]
    for number, subscriber in enumerate(subscribers, 1):
        if 1 < number <= settings.broker.workers:
            yield Job(subscriber.job_name, partial(_supervise_worker, config, number, stop_event))
        else:
            yield Job(subscriber.job_name, partial(subscriber.run_loop, stop_event))

    yield from create_notification_jobs(config)

    def recompute_statistics() -> bool:
        delay_s = _BACKLOG_RECOMPUTE_DELAY_S if subscribers[0].has_backlog else 0
        return segments.recompute_stale_trips(delay_s)

    yield Job("figures", recompute_statistics, 1)
    yield Job("retention", partial(delete_expired_records, settings.keep), 3600)


def _create_web_server(web: WebSettings) -> BaseWSGIServer | MultiSocketServer:
    try:
        return create_server(
            get_wsgi_application(),
            host=web.listen,
            port=web.port,
            threads=8,
            ident="",
            url_prefix=django_settings.FORCE_SCRIPT_NAME or "",
            max_request_body_size=(MAX_FILE_MB + 1) << 20,
        )
    except (OSError, ValueError) as error:
        raise DrowsydError(f"cannot listen on {web.listen}, port {web.port}: {error}") from error


def _wait_for_subscription(worker_count: int) -> None:
    """The broker queues no messages for a new depot until it has subscribed."""
    deadline = time.monotonic() + _SUBSCRIBE_TIMEOUT_S
    while get_job_name(worker_count) not in get_job_states() and time.monotonic() < deadline:
        time.sleep(0.05)


def run_server(config: Config, on_ready: Callable[[str], None]) -> None:
    """Run until SIGTERM or SIGINT. `on_ready` is called with the server's URL."""
    web, stop_event = config.settings.web, threading.Event()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with lock_directory(config):
        clear_job_states()
        segments.invalidate_outdated_segments()
        threads = [job.start_thread(stop_event) for job in _create_jobs(config, stop_event)]
        try:
            _wait_for_subscription(config.settings.broker.workers)
            server = _create_web_server(web)
            host = f"[{web.listen}]" if ":" in web.listen else web.listen
            on_ready(f"http://{host}:{getattr(server, 'effective_port', web.port)}/")
            server.run()  # returns on KeyboardInterrupt
        finally:
            stop_event.set()
            for thread in threads:
                thread.join(_JOIN_TIMEOUT_S)
