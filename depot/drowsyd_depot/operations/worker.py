"""An additional ingestion process. It exits when its parent does, even after SIGKILL."""

import multiprocessing
import signal
import threading
from functools import partial

import django

from drowsyd_depot.config import Config


def run_worker(config: Config, worker_number: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C and sends SIGTERM
    django.setup()  # from the environment variables that the parent has set
    from drowsyd_depot.ingest.subscriber import Subscriber
    from drowsyd_depot.jobs import Job

    subscriber, stop_event = Subscriber(config, worker_number), threading.Event()
    Job(subscriber.job_name, partial(subscriber.run_loop, stop_event)).start_thread(stop_event)
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
