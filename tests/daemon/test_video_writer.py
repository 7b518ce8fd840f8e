"""VideoWriter's output, decoded again and played in real browsers."""

import json
import queue
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from pytest import approx

from drowsyd.media.video import VideoFile
from drowsyd.media.writer import VideoWriter
from drowsyd.protocol.errors import DrowsydError

# This page plays the clip, then posts its size, its duration and the colour of its last frame.
PLAYER_HTML = """<!doctype html><video src="clip.mp4" muted autoplay></video><script>
const video = document.querySelector("video");
const postResult = (result) => fetch("/", {method: "POST", body: JSON.stringify(result)});
video.onerror = () => postResult({error: video.error.message});
video.onended = () => {
  const canvas = document.createElement("canvas").getContext("2d");
  canvas.drawImage(video, 0, 0);
  const rgb = [...canvas.getImageData(9, 9, 1, 1).data].slice(0, 3);
  postResult({size: [video.videoWidth, video.videoHeight], duration_s: video.duration, rgb});
};
</script>"""


def create_uniform_image(value, *shape):
    return np.full(shape or (48, 64), value, np.uint8)


@pytest.fixture
def player(tmp_path):
    """The URL of a page that plays a clip from VideoWriter, and a queue of the page's results."""
    with VideoWriter(tmp_path / "clip.mp4", 10) as writer:
        for t in (0, 0.1, 0.4, 0.5):
            writer.write(t, create_uniform_image((40, 90, 200), 121, 161, 3))
    (tmp_path / "index.html").write_text(PLAYER_HTML)
    results = queue.Queue()

    class Handler(SimpleHTTPRequestHandler):
        def do_POST(self):
            results.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/", results
        server.shutdown()


EXPECTED_PLAYBACK = {
    "size": [162, 122],
    "duration_s": approx(0.6, abs=0.11),
    "rgb": approx([200, 90, 40], abs=8),
}


def test_clip_plays_in_chromium(player, page):
    url, results = player
    page.goto(url)
    assert results.get(timeout=60) == EXPECTED_PLAYBACK


@pytest.mark.skipif(not shutil.which("firefox-esr"), reason="firefox-esr is not installed")
@pytest.mark.slow
def test_clip_plays_in_firefox(player, tmp_path):
    url, results = player
    (profile := tmp_path / "profile").mkdir()
    # Disable DNS, so that Firefox cannot send telemetry.
    (profile / "user.js").write_text('user_pref("network.dns.disabled", true);')
    command = ["firefox-esr", "--headless", "--no-remote", "--profile", profile, url]
    with subprocess.Popen(command, env={"HOME": str(tmp_path), "PATH": "/usr/bin:/bin"}) as firefox:
        try:
            assert results.get(timeout=120) == EXPECTED_PLAYBACK
        finally:
            firefox.terminate()


def test_timestamps_are_preserved_for_irregular_rate_size_and_format(tmp_path):
    images_by_time = {
        50.0: create_uniform_image(40),
        50.02: create_uniform_image(255),  # dropped: within the previous frame's interval
        50.1: create_uniform_image(80, 96, 128, 3),
        52.1: create_uniform_image(120, 96, 128)[::2, ::2],
        52.0: create_uniform_image(255),  # dropped: earlier than the previous frame
        52.2: create_uniform_image(160),
    }
    with VideoWriter(path := tmp_path / "caf\udce9:%d.mp4", 10) as writer:
        for t, image in images_by_time.items():
            writer.write(t, image)
    frames = list(VideoFile(path, colour=True))
    assert [frame.t for frame in frames] == approx([0, 0.1, 2.1, 2.2])
    assert [frame.image.mean() for frame in frames] == approx([40, 80, 120, 160], abs=4)
    assert {frame.image.shape for frame in frames} == {(48, 64, 3)}


@pytest.mark.parametrize(
    ("name", "expected_error"), [("no/a.mp4", "No such file"), ("/dev/full", "No space left")]
)
def test_write_error_names_path_and_cause(tmp_path, name, expected_error):
    with (
        pytest.raises(DrowsydError, match=f"{name}: cannot be written: {expected_error}"),
        VideoWriter(tmp_path / name, 10) as writer,
    ):
        writer.write(0, create_uniform_image(0))


def test_no_file_is_created_without_images(tmp_path):
    with VideoWriter(tmp_path / "a.mp4", 10):
        pass
    assert list(tmp_path.iterdir()) == []
