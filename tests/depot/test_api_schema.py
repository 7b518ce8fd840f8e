"""Schemathesis generates requests from the OpenAPI schema, and checks the responses against it."""

import subprocess
import sys
from pathlib import Path

import pytest

from drowsyd.protocol.records import TraceRecord
from drowsyd_depot.models import Driver, Episode
from drowsyd_depot.reviews.disputes import open_dispute
from drowsyd_depot.reviews.verdicts import save_review
from support.api_clients import create_token
from support.depots import ENVIRONMENT, IS_RIG, build_alarm, build_clip_parts, build_health
from support.urls import serve_in_process_depot

# 400 is for the rules that a schema cannot state, such as "a shift ends after it starts".
# A schema violation gets 422, which therefore still fails this check.
CONFIG = """
[checks.positive_data_acceptance]
expected-statuses = ["2xx", "400", "403", "404", "409"]
"""
PHASES, EXAMPLE_COUNT = ("coverage,fuzzing,stateful", 10) if IS_RIG else ("fuzzing", 3)


@pytest.fixture
def api_url(two_driver_trip, ingest):
    alarm = build_alarm(600)
    trace = TraceRecord(alarm.id, "truck", alarm.time, True, '{"t": [0], "eyes_shut": [null]}')
    ingest(alarm, trace, *build_clip_parts(alarm), build_health())
    episode = save_review(Episode.objects.get(uid=alarm.id), "desk", {"reason": "eyes_shut"})
    open_dispute(episode, Driver.objects.get(name="Late"), "I was awake")
    with serve_in_process_depot() as url:
        yield f"{url}api/v1/"


@pytest.mark.slow(duration_s=15)
def test_api_conforms_to_its_schema(api_url, tmp_path):
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    command = [
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{api_url}openapi.json"),
        *("--header", f"Authorization: Bearer {create_token('admin')}", "--checks=all"),
        *(f"--phases={PHASES}", f"--max-examples={EXAMPLE_COUNT}", "--seed=1"),
        *("--generation-database=none", "--suppress-health-check=all", "--request-timeout=120"),
    ]
    result = subprocess.run(command, cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True)
    print(result.stdout)
    assert result.returncode == 0, result.stderr
