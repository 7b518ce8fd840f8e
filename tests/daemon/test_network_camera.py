"""Network cameras, against real RTSP and HTTP servers on loopback."""

import itertools
import signal
import socket
import ssl
import subprocess
import threading
import time
import traceback
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import cv2
import pytest

from drowsyd.capture import camera, network
from drowsyd.capture.feedback import CameraFeedback
from drowsyd.capture.network import NetworkCamera
from drowsyd.config.camera import CameraSettings
from drowsyd.config.camera_url import redact_url
from drowsyd.config.loader import load_config
from drowsyd.config.schema import Config
from drowsyd.protocol.errors import ConfigError, SourceError
from drowsyd.service.sandbox import get_allowed_addresses
from support import alsa
from support.footage import get_asleep_image, parse_json_lines
from support.processes import start_command, write_config
from support.servers import create_certificates, find_free_port, run_server

PASSWORD = "hunter2"
SERVER_COMMAND = ["/usr/bin/python3", Path(__file__).parents[1] / "support" / "rtsp_camera.py"]


@pytest.fixture(scope="module")
def rtsp_library():
    script = "import gi; gi.require_version('GstRtspServer', '1.0')"
    if subprocess.run(["/usr/bin/python3", "-c", script], capture_output=True).returncode:
        pytest.skip("python3-gi or gir1.2-gst-rtsp-server-1.0 is not installed")


def run_rtsp_server(port):
    return run_server([*SERVER_COMMAND, str(port), f"{PASSWORD}/@"], port)


def build_rtsp_url(port, password=f"{PASSWORD}%2F%40", path="cab"):
    return f"rtsp://admin:{password}@127.0.0.1:{port}/{path}"


@pytest.fixture(scope="module")
def rtsp_port(rtsp_library):
    with run_rtsp_server(port := find_free_port()):
        yield port


def decode_capture_time(image):
    return sum(int(image[32, 16 * bit + 8] > 128) << bit for bit in range(32)) / 100


def read_image(frames):
    return next(frame.image for frame in itertools.islice(frames, 60) if frame.image is not None)


def read_fault(frames):
    return next(frame.fault for frame in itertools.islice(frames, 2000) if frame.fault)


@contextmanager
def run_http_camera(image, tls_context=None):
    """Serve Motion JPEG at /video, and HTML at any other path. Yield "HOST:PORT"."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            if not self.path.startswith("/video"):
                self.send_header("Content-Length", "20")
                self.end_headers()
                self.wfile.write(b"<html>Welcome</html>")
                return
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=next")
            self.end_headers()
            with suppress(OSError):
                for index in itertools.count():
                    jpeg = cv2.imencode(".jpg", image | index % 2 * 2)[1].tobytes()
                    part_header = (
                        f"--next\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}"
                    )
                    self.wfile.write(f"{part_header}\r\n\r\n".encode() + jpeg + b"\r\n")
                    time.sleep(1 / 10)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls_context:
            server.socket = tls_context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def open_frames(url, colour=False, feedback=None):
    return closing(camera.stream_camera_frames(CameraSettings(url), colour, feedback))


@pytest.mark.parametrize("colour", [False, True])
def test_rtsp_camera_delivers_images_and_redacted_name(rtsp_port, colour):
    feedback, start_time = CameraFeedback(), time.monotonic()
    with open_frames(build_rtsp_url(rtsp_port), colour, feedback) as frames:
        image = read_image(frames)
        assert feedback.notes == {"device": f"rtsp://127.0.0.1:{rtsp_port}", "mode": "512x64, h264"}
    assert image.shape == ((64, 512, 3) if colour else (64, 512))
    assert start_time < decode_capture_time(image[..., 0] if colour else image) < time.monotonic()


def test_rtsp_camera_with_non_square_pixels_is_resampled(rtsp_port):
    with open_frames(build_rtsp_url(rtsp_port, path="anamorphic")) as frames:
        assert read_image(frames).shape == (64, 1024)


def test_lagging_decoder_skips_old_packets(rtsp_port):
    with open_frames(build_rtsp_url(rtsp_port)) as frames:
        first_capture_time = decode_capture_time(read_image(frames))
        time.sleep(2.5)  # packets from the first 1.5 s are then older than _MAX_PACKET_AGE_S
        assert decode_capture_time(read_image(frames)) - first_capture_time > 1


@pytest.mark.parametrize(
    ("url_arguments", "expected_error"),
    [
        ({"password": f"{PASSWORD}x"}, "the camera refuses the user name or the password"),
        ({"path": f"other?pwd={PASSWORD}"}, "the camera has no stream at this path"),
    ],
)
def test_connection_error_names_cause_without_password(
    rtsp_port, capfd, url_arguments, expected_error
):
    url = build_rtsp_url(rtsp_port, **url_arguments)
    with pytest.raises(SourceError) as error_info:
        NetworkCamera(CameraSettings(url), False)
    assert str(error_info.value) == f"{redact_url(url)}: {expected_error}"
    assert PASSWORD not in "".join(
        [*traceback.format_exception(error_info.value), *capfd.readouterr()]
    )


@pytest.mark.slow
def test_camera_restart_or_hang_reports_fault_and_recovers(rtsp_library):
    port = find_free_port()
    with open_frames(build_rtsp_url(port)) as frames:
        with run_rtsp_server(port):
            read_image(frames)
        assert read_fault(frames).startswith(f"rtsp://127.0.0.1:{port}: ")
        with run_rtsp_server(port) as server:
            read_image(frames)
            server.send_signal(signal.SIGSTOP)
            try:
                assert read_fault(frames).endswith("the camera does not answer")
            finally:
                server.send_signal(signal.SIGCONT)
            resume_time = time.monotonic()
            assert decode_capture_time(read_image(frames)) > resume_time


@pytest.mark.parametrize("scheme", ["rtsp", "http"])
def test_unresponsive_camera_times_out(monkeypatch, scheme):
    monkeypatch.setattr(network, "_CONNECT_TIMEOUT_S", 0.2)
    with (
        socket.create_server(("127.0.0.1", 0)) as silent_server,
        pytest.raises(SourceError, match="answer"),
    ):
        NetworkCamera(
            CameraSettings(f"{scheme}://127.0.0.1:{silent_server.getsockname()[1]}/"), False
        )


def test_closed_port_reports_connection_refused():
    with (
        socket.socket() as unused_socket,
        pytest.raises(SourceError, match=r"\d: Connection refused$"),
    ):
        unused_socket.bind(("127.0.0.1", 0))
        NetworkCamera(CameraSettings(build_rtsp_url(unused_socket.getsockname()[1])), False)


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    directory = tmp_path_factory.mktemp("keys")
    create_certificates(directory, {"camera": "IP:127.0.0.1", "elsewhere": "DNS:other.example"})
    return directory


@contextmanager
def run_https_camera(keys, name):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(keys / f"{name}.pem", keys / f"{name}.key")
    with run_http_camera(get_asleep_image(), context) as host:
        yield host


@pytest.mark.parametrize("scheme", ["https", "RTSPS"])
@pytest.mark.parametrize(
    ("name", "ca_name"), [("camera", ""), ("camera", "other-ca.pem"), ("elsewhere", "ca.pem")]
)
def test_untrusted_certificate_is_rejected(keys, scheme, name, ca_name):
    with run_https_camera(keys, name) as host, pytest.raises(SourceError, match="not trusted"):
        NetworkCamera(CameraSettings(f"{scheme}://{host}/", ca_name and str(keys / ca_name)), False)


def test_video_connection_checks_the_certificate_again(keys, monkeypatch):
    monkeypatch.setattr(network, "_verify_certificate", lambda _: None)
    with run_https_camera(keys, "camera") as host, pytest.raises(SourceError):
        NetworkCamera(CameraSettings(f"https://{host}/video", str(keys / "other-ca.pem")), False)


@pytest.mark.parametrize("is_verified", [True, False])
def test_camera_with_trusted_or_unverified_certificate_delivers_images(keys, is_verified):
    with run_https_camera(keys, "camera") as host:
        ca_path = str(keys / "ca.pem") if is_verified else ""
        settings = CameraSettings(f"https://{host}/video", ca_path, is_verified)
        with closing(NetworkCamera(settings, False)) as camera:
            assert any(camera.read() is not None for _ in range(20))


def test_html_page_is_rejected():
    with run_http_camera(None) as host, pytest.raises(SourceError, match="check the path"):
        NetworkCamera(CameraSettings(f"http://{host}/"), False)


@pytest.mark.slow
@alsa.needs_aplay
def test_daemon_raises_alarm_from_http_camera_without_leaking_password(
    tmp_path, recorded_audio, drowsyd
):
    with run_http_camera(get_asleep_image()) as host:
        path = write_config(tmp_path, f"HTTP://admin:{PASSWORD}@{host}/video?pwd={PASSWORD}")
        with start_command("run", "--config", path) as daemon:
            output = daemon.stdout.readline()
            output += "".join(drowsyd("status", "--json", "--config", path)[1:])
            daemon.terminate()
            output += "".join(daemon.communicate())
    assert parse_json_lines(output.splitlines()[0])[0]["event"] == "microsleep"
    output += "".join(drowsyd("config", "check", "--json", "--config", path)[1:])
    written_files = [file for file in tmp_path.rglob("*") if file.is_file() and file != path]
    assert PASSWORD not in output
    assert [file for file in written_files if PASSWORD.encode() in file.read_bytes()] == []


@pytest.mark.parametrize(
    ("source", "expected_display"),
    [
        (f"rtsp://admin:{PASSWORD}@cam.example:8554/main", "rtsp://cam.example:8554"),
        (f"rtsp://admin:a@{PASSWORD}@[::1]/main", "rtsp://[::1]"),
        (f"http://cam.example/video.cgi?user=admin&pwd={PASSWORD}", "http://cam.example"),
        (f"rtsps://cam.example/user=admin_password={PASSWORD}", "rtsps://cam.example"),
        ("/dev/v4l/by-path/platform-xhci-usb-0:1:1.0-video-index0", None),
        ("auto", None),
    ],
)
def test_source_is_stored_unchanged_and_displayed_redacted(tmp_path, source, expected_display):
    config = load_config(write_config(tmp_path, source))
    assert config.camera.source == source
    assert redact_url(source) == (expected_display or source)
    assert PASSWORD not in repr(config)


@pytest.mark.parametrize(
    "source",
    [
        f"rtsp://admin:12/{PASSWORD}@cam.example/main",
        f"rtsp://admin:a#{PASSWORD}@cam.example",
        f"rtsp://admin:{PASSWORD}",
        f"rtsp:/admin:{PASSWORD}@cam.example",
        f"admin:{PASSWORD}@cam.example/main",
        f"ftp://admin:{PASSWORD}@cam.example",
        f"rtsp://admin:{PASSWORD}@cam.example:99999",
    ],
)
def test_invalid_url_is_rejected_without_leaking_password(tmp_path, drowsyd, source):
    with pytest.raises(ConfigError, match="write the URL as") as error_info:
        load_config(write_config(tmp_path, source))
    assert PASSWORD not in str(error_info.value) + redact_url(source)
    assert PASSWORD not in "".join(drowsyd("replay", source)[1:])


@pytest.mark.parametrize(
    ("source", "expected_addresses"),
    [("auto", ""), ("rtsp://a:b@LOCALHOST/x", "localhost"), ("http://cam.example/x", "any")],
)
def test_sandbox_allows_network_camera_host(source, expected_addresses):
    assert get_allowed_addresses(Config(CameraSettings(source))) == expected_addresses
