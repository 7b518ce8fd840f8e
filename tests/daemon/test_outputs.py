"""The interface that all outputs share, their supervisor, and how a rule or an output is added."""

import logging
from contextlib import closing

import pytest

from drowsyd.config.loader import load_config
from drowsyd.core.worker import run_workers
from drowsyd.outputs import registry
from drowsyd.outputs.base import BoundedQueue, Output
from drowsyd.outputs.journal import JournalOutput
from drowsyd.policy import rules
from drowsyd.policy.rules.base import Rule
from drowsyd.protocol import events
from drowsyd.protocol.events import EventType, Sound
from drowsyd.service.control_server import ControlServer
from drowsyd.service.pipeline import Pipeline
from support import alsa
from support.alsa import needs_aplay
from support.footage import get_asleep_image
from support.outputs import read_stored_events
from support.polling import wait_until
from support.processes import write_video_config
from support.servers import find_free_port

pytestmark = needs_aplay
ALL_OUTPUT_TYPES = [*registry.OUTPUT_TYPES, JournalOutput, ControlServer]


def create_pipeline_with_all_outputs(directory):
    extra_toml = f"[mqtt]\nurl = 'mqtt://127.0.0.1:{find_free_port()}'\n[gpio]\nbuzzer_pin = 17\n"
    extra_toml += "[clips]\nenabled = true\n[signal_log]\nenabled = true\n[metrics]\ndir = '.'\n"
    (directory / "run").mkdir()
    pipeline = Pipeline(
        load_config(write_video_config(directory, get_asleep_image(), 40, extra_toml)),
        is_service=True,
    )
    return pipeline, [
        JournalOutput(pipeline.context, as_json=False),
        ControlServer(pipeline.context, dict),
    ]


@pytest.mark.parametrize("method", ["run_loop", "handle_step"])
@pytest.mark.parametrize("output_type", ALL_OUTPUT_TYPES, ids=lambda output_type: output_type.name)
def test_crashed_output_is_a_fault_and_restarts_while_the_others_continue(
    caplog, recorded_audio, monkeypatch, tmp_path, output_type, method
):
    def crash_once(self, *arguments):
        calls.append(arguments)
        if len(calls) == 1:
            raise ZeroDivisionError("a bug")
        return original_method(self, *arguments)

    original_method, calls = getattr(output_type, method), []
    monkeypatch.setattr(output_type, method, crash_once)
    monkeypatch.setattr("drowsyd.outputs.journal._send_to_journal", lambda *_, **__: None)
    pipeline, persistent_outputs = create_pipeline_with_all_outputs(tmp_path)
    raised_events = []
    with run_workers(persistent_outputs), closing(pipeline.run_steps(persistent_outputs)) as steps:
        for step in steps:
            raised_events += step.events
            if len(calls) > 1 and step.decision.alarm and recorded_audio().any():
                break
    (fault,) = (event for event in raised_events if event.name == "fault")
    assert fault.details == {
        "part": output_type.name,
        "cause": "crashed with ZeroDivisionError: a bug",
    }
    assert fault.t <= next(event.t for event in raised_events if event.name == "microsleep")
    (record,) = (record for record in caplog.records if record.exc_info)
    assert (record.levelno, record.exc_info[0]) == (logging.ERROR, ZeroDivisionError)
    wait_until(lambda: "microsleep" in [record.event for record in read_stored_events(tmp_path)])


class StaringRule(Rule):
    """The example of docs/development.md."""

    required_signals = ("eyes_visible",)

    def update_events(self, state, log):
        if state.t > 0.2 and "staring" not in log.ongoing:
            log.start_event("staring", pitch_deg=round(state.observation.head.pitch_deg))


class UnsupportedRule(Rule):
    required_signals = ("a signal that no model outputs",)

    def update_events(self, state, log):
        raise AssertionError("a rule must not run without its signals")


class Printer(Output):
    name = "printer"

    def __init__(self, context):
        super().__init__(context)
        self.queue, self.printed = BoundedQueue(100), []

    def handle_step(self, step):
        for event in step.events:
            self.queue.put(event.name)

    def run_loop(self):
        while not self.stop_event.is_set():
            self.printed += self.queue.drain(timeout_s=0.1)


def test_new_rule_and_new_output_each_need_one_class_and_a_table_entry(
    recorded_audio, monkeypatch, tmp_path
):
    monkeypatch.setitem(
        events.EVENT_TYPES, "staring", EventType(events.Severity.WARNING, "Staring", Sound.DROWSY)
    )
    monkeypatch.setattr(
        "drowsyd.policy.policy.RULE_TYPES", [*rules.RULE_TYPES, StaringRule, UnsupportedRule]
    )
    monkeypatch.setattr("drowsyd.service.pipeline.OUTPUT_TYPES", [*registry.OUTPUT_TYPES, Printer])
    pipeline = Pipeline(load_config(write_video_config(tmp_path, get_asleep_image())))
    with closing(pipeline.run_steps()) as steps:
        next(step for step in steps if pipeline.context.outputs["printer"].printed)
        wait_until(lambda: recorded_audio().any())
    assert pipeline.context.outputs["printer"].printed[0] == "staring"
    assert pipeline.status_tracker.status.links["printer"] is None
    assert alsa.measure_pitch_hz(recorded_audio()) < 1000
    wait_until(lambda: [record.event for record in read_stored_events(tmp_path)][:1] == ["staring"])


def test_alarm_test_sounds_in_a_stationary_vehicle_and_is_not_recorded(recorded_audio, tmp_path):
    pipeline = Pipeline(
        load_config(
            write_video_config(
                tmp_path, get_asleep_image(), extra_toml="[audio]\nsilent_trial = true"
            )
        )
    )
    pipeline.start_alarm_test(60)
    with closing(pipeline.run_steps()) as steps:
        for step in steps:
            pipeline.context.motion.set_speed("test", 0)
            if step.decision.alarm and recorded_audio().any():
                break
    assert pipeline.status_tracker.status.state == "alarm"
    assert (pipeline.status_tracker.status.episodes, read_stored_events(tmp_path)) == (0, [])
