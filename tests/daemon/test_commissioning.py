"""Commissioning without a browser: the checks, the seat file and the session's state."""

import math
import os
import stat

import msgspec
import pytest
from msgspec.structs import replace

from drowsyd.commissioning.eye_closure_check import EyeClosureCheck
from drowsyd.commissioning.seat_file import SeatFile
from drowsyd.commissioning.server import AimServer
from drowsyd.commissioning.session import CommissioningSession
from drowsyd.config.loader import load_config
from drowsyd.config.schema import DriverSettings
from drowsyd.core.box import Box
from drowsyd.core.observation import HeadPose
from drowsyd.core.status import Status
from drowsyd.diagnostics import image_checks, seat
from drowsyd.diagnostics.pipeline_client import PipelineClient
from drowsyd.diagnostics.speaker_faults import diagnose_speaker_fault
from drowsyd.protocol.errors import DrowsydError
from drowsyd.service.view import OngoingEvent, Preview, View
from support.polling import wait_until

FACE = Box(500, 250, 120)
SEAT = DriverSettings((0.26, 0, 0.74, 1), (0.5, 0.417, 0.12))
OPEN = {"eyes_shut": 0.0, "eyes_visible": 1.0}
SHUT = {"eyes_shut": 1.0, "eyes_visible": 1.0}
STATUS = Status(
    vehicle="truck",
    camera="auto",
    speaker="default",
    model="",
    provider="cpu",
    version="",
    settings="",
)


def create_view(
    face=FACE, signals=OPEN, driver=SEAT, alarm=None, brightness=120, glare=0.0, **status
):
    preview = Preview(
        jpeg="",
        width=1000,
        height=600,
        age_s=0,
        brightness=brightness,
        glare=glare,
        head=face and HeadPose(face, 0, 0),
        signals=signals if face else {},
    )
    state = "alarm" if alarm else "watching"
    return View(
        status=replace(STATUS, state=state, frames=90, rate_fps=30, **status),
        run_id="run",
        driver=driver,
        finds_faces=True,
        is_moving=False,
        picture=preview,
        ongoing=(OngoingEvent(alarm, {}),) if alarm else (),
    )


@pytest.mark.parametrize(
    ("view", "expected_text"),
    [
        (create_view(brightness=40), "too dark"),
        (create_view(glare=0.4), "glare"),
        (create_view(Box(500, 250, 60)), "too small"),
        (create_view(Box(100, 250, 120)), "turn the camera to its left"),
        (create_view(Box(500, 500, 120)), "tilt the camera down"),
        (create_view(Box(500, 250, 120, math.pi / 2)), "add 270 to camera.rotation_deg"),
        (create_view(signals={"eyes_visible": 0.1}), "sunglasses"),
        (create_view(camera_notes={"rate": "the camera has slowed"}), "the camera has slowed"),
        (create_view(blind_reason="still_picture"), "photograph"),
        (create_view(None, blind_reason="lens_covered"), "the lens is covered"),
    ],
)
def test_image_check_reports_each_problem_with_fix(view, expected_text):
    check_result = next(item for item in image_checks.check_image(view, []) if item.result != "ok")
    assert expected_text in f"{check_result.detail}: {check_result.fix}"
    assert check_result.fix


@pytest.mark.parametrize(
    ("camera", "expected_text"),
    [("auto", "/dev/v4l/by-id"), ("rtsp://192.0.2.10:554", "network cable")],
)
def test_camera_fault_has_fix_for_the_type_of_camera(camera, expected_text):
    view = replace(create_view(camera=camera, faults={"camera": "no answer"}), picture=None)
    [check_result] = image_checks.check_image(view, [])
    assert (check_result.result, check_result.detail) == ("fail", "no answer")
    assert expected_text in check_result.fix


def test_untracked_face_inside_region_suggests_choosing_seat_again():
    view, faces = create_view(None), [Box(500, 250, 60)]
    *_, image_result = image_checks.check_image(view, faces)
    seat_result = seat.check_seat(view, view.picture, faces)
    assert "choose the seat again" in image_result.fix
    assert "choose the seat again" in seat_result.fix
    assert "inside the driver's region" in seat_result.detail


def test_image_check_passes_for_good_image():
    assert {item.result for item in image_checks.check_image(create_view(), [])} == {"ok"}


@pytest.mark.parametrize(
    ("other_faces", "expected_edges"),
    [
        ([], (0.26, 0.74)),  # an empty passenger seat is excluded too
        ([Box(800, 250, 120)], (0.26, 0.65)),
        ([Box(300, 200, 60)], (0.26, 0.74)),  # a face on the back seat does not shrink the region
        ([Box(540, 100, 100)], (0.26, 0.74)),  # too close to the driver to be separated
    ],
)
def test_region_ends_halfway_to_passenger_and_spans_full_height(other_faces, expected_edges):
    settings = seat.compute_seat_settings(create_view().picture, other_faces, FACE)
    assert settings.region_fraction == (expected_edges[0], 0, expected_edges[1], 1)
    assert settings.seat_fraction == SEAT.seat_fraction


@pytest.mark.parametrize(
    ("view", "other_faces", "expected_verdict", "expected_text"),
    [
        (create_view(), [], "ok", "the driver is watched"),
        (create_view(), [Box(600, 100, 50)], "ok", "the other face is ignored"),
        (create_view(), [Box(680, 250, 110)], "warn", "a second face is inside"),
        (create_view(driver=DriverSettings()), [], "todo", "no seat has been chosen"),
        (
            create_view(None, driver=DriverSettings(), blind_reason="camera_moved"),
            [],
            "todo",
            "no seat",
        ),
        (create_view(None, blind_reason="camera_moved"), [], "fail", "the camera has moved"),
        (create_view(None), [], "warn", "nobody is seen"),
        (create_view(Box(620, 250, 120)), [], "warn", "not where the seat was saved"),
        (
            create_view(driver=DriverSettings((0.47, 0, 1, 1), SEAT.seat_fraction)),
            [],
            "warn",
            "at the side",
        ),
    ],
)
def test_seat_check_verdict(view, other_faces, expected_verdict, expected_text):
    check_result = seat.check_seat(view, view.picture, other_faces)
    assert check_result.result == expected_verdict
    assert expected_text in check_result.detail


@pytest.fixture
def main_file(tmp_path):
    (tmp_path / "config.toml").write_text("[driver]\nregion_fraction = [0, 0, 0.3, 1]")
    return tmp_path / "config.toml"


def test_seat_file_is_world_readable_despite_umask(tmp_path):
    original_umask, file = os.umask(0o077), SeatFile(None)
    try:
        assert file.save(SEAT) == load_config().driver == SEAT
    finally:
        os.umask(original_umask)
    paths = (file.path, file.path.parent, file.path.parent.parent)
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o644, 0o755, 0o755]
    assert list(file.path.parent.iterdir()) == [file.path]


def test_seat_file_overrides_earlier_files_and_reports_later_override(main_file):
    file = SeatFile(main_file)
    file.path.parent.mkdir()
    file.path.with_name("50-fleet.toml").write_text("driver.region_fraction = [0.7, 0, 1, 1]")
    assert file.save(SEAT) == SEAT
    saved_text = file.path.read_text()
    file.path.with_name("truck.TOML").write_text("[Driver]\nREGION_FRACTION = [0, 0, 1, 1]")
    with pytest.raises(DrowsydError, match=r"truck\.TOML overrides driver\.region_fraction"):
        file.save(DriverSettings())
    assert file.path.read_text() == saved_text


def test_seat_is_not_saved_if_configuration_is_invalid(main_file):
    main_file.write_text("thresholds.eyes_shut = 90")
    with pytest.raises(DrowsydError, match="eyes_shut is 90"):
        SeatFile(main_file).save(SEAT)
    assert not SeatFile(main_file).path.exists()


def test_seat_write_error_names_path(main_file):
    main_file.with_name("conf.d").write_text("a regular file, not a directory")
    with pytest.raises(DrowsydError, match=r"90-seat\.toml cannot be changed"):
        SeatFile(main_file).save(SEAT)


ALARM = create_view(signals=SHUT, alarm="microsleep")
NO_IMAGE = replace(create_view(), picture=None)
SPEAKER_FAULT = create_view(signals=SHUT, alarm="microsleep", faults={"speaker": "unplugged"})


@pytest.mark.parametrize(
    ("views", "expected_verdict", "expected_text"),
    [
        (
            [create_view(), create_view(signals=SHUT), ALARM, create_view()],
            "ok",
            "stopped when they opened",
        ),
        ([create_view()], "fail", "never read as shut"),
        ([create_view(), create_view(signals=SHUT), create_view()], "fail", "long enough"),
        ([create_view(), create_view(alarm="nod"), create_view()], "fail", "sounded for a nod"),
        ([create_view(), NO_IMAGE, create_view()], "fail", "dropped out"),
        ([create_view(), create_view(faults={"camera": "unplugged"})], "todo", "the camera failed"),
        ([create_view(), SPEAKER_FAULT, create_view()], "todo", "speaker failed"),
        ([create_view(None)], "fail", "no driver was seen"),
        ([create_view(signals={"eyes_shut": 0, "eyes_visible": 0})], "fail", "could not be seen"),
        ([ALARM], "fail", "shut all the time"),
        ([create_view(), ALARM], "fail", "open eyes did not stop it"),
        ([create_view(), ALARM, replace(create_view(), run_id="next")], "todo", "restarted"),
        ([create_view(), replace(ALARM, is_moving=True)], "todo", "the vehicle moved"),
    ],
)
def test_eye_closure_check_reports_its_outcome(views, expected_verdict, expected_text):
    """`views` has one view for each second. The last one repeats until the check ends."""
    check = EyeClosureCheck("run")
    for elapsed_s, view in enumerate(views + views[-1:] * 30):
        if not check.is_finished:
            check.update_state(elapsed_s, view)
    assert check.is_finished
    assert check.check_result.result == expected_verdict
    assert expected_text in check.check_result.detail


class FakePipelineClient(PipelineClient):
    """Responds with `current_view`, and records each request with that view's faults."""

    def __init__(self):
        self.is_service_running, self.current_view, self.requests = True, create_view(), []

    def send_request(self, request):
        current_view = self.current_view
        self.requests.append((request, *current_view.status.faults))
        return {"faces": []} if request == "faces" else msgspec.to_builtins(current_view)


def test_speaker_fault_resets_sound_check_while_page_sends_no_requests():
    session = CommissioningSession(client := FakePipelineClient(), SeatFile(None))
    session.play_sound()
    session.confirm_sound(was_audible=True)
    assert session.get_state()["verdicts"]["sound"] == "ok"
    with AimServer(0, session):
        client.current_view = SPEAKER_FAULT
        wait_until(lambda: ("view", "speaker") in client.requests)
        client.current_view = create_view()
        wait_until(lambda: session.get_state()["verdicts"]["sound"] == "todo")


def test_sound_is_not_queued_while_speaker_has_fault():
    session = CommissioningSession(client := FakePipelineClient(), SeatFile(None))
    client.current_view = SPEAKER_FAULT
    with pytest.raises(DrowsydError, match="was not played"):
        session.play_sound()
    assert set(client.requests) == {("view", "speaker")}


@pytest.mark.parametrize(
    ("fault", "expected_cause"),
    [
        ("default: aplay: main:831: audio open error: No such file or directory", "no speaker"),
        ("hw:1: aplay: main:831: audio open error: Device or resource busy", "another program"),
        ("hw:1: aplay: set_params:1358: Channels count non available", "cannot play this format"),
        ("default: aplay: pcm_write:2127: write error: Input/output error", "has stopped"),
        ("cannot run aplay (No such file or directory); install alsa-utils", "aplay is missing"),
        ("something new", "does not work (something new)"),
    ],
)
def test_speaker_fault_is_mapped_to_cause_and_fix(fault, expected_cause):
    check_result = diagnose_speaker_fault(fault)
    assert expected_cause in check_result.detail
    assert check_result.fix
