"""Decoding of video files, and the video options of `drowsyd replay`."""

import os
import shlex
import shutil
import struct
import subprocess
import sys

import cv2
import numpy as np
import pytest
import soundfile
from pytest import approx

from drowsyd.media.video import DEMO_CLIP, VideoFile
from support.footage import (
    CLIPS,
    get_asleep_image,
    needs_data,
    parse_json_lines,
    sample_images,
    write_video,
)


def encode_video(path, options, rate_fps=10, frame_count=20):
    """Write a 320x240 video of the sleeping driver to `path`, with the FFmpeg output `options`."""
    if not shutil.which("ffmpeg"):
        pytest.skip("ffmpeg is not installed")
    command = f"ffmpeg -v error -f rawvideo -pix_fmt bgr24 -s 320x240 -r {rate_fps} -i -"
    command += f" -pix_fmt yuv420p {options}"
    subprocess.run(
        [*shlex.split(command), path], input=get_asleep_image().tobytes() * frame_count, check=True
    )
    return path


def compute_similarity(image):
    """Return the correlation between `image` and the image of the sleeping driver."""
    grey = image.reshape(240, 320, -1).mean(2)
    return np.corrcoef(grey.ravel(), get_asleep_image().mean(2).ravel())[0, 1]


@pytest.mark.parametrize(
    ("content", "expected_error"),
    [
        (None, "No such file"),
        (b"", "the file is empty"),
        (b"clip,kind\n" * 50, "not a video"),
        (DEMO_CLIP.read_bytes()[:200_000], "truncated"),
    ],
    ids=["missing", "empty", "text", "truncated"],
)
def test_invalid_video_is_reported_and_next_file_is_processed(
    drowsyd, tmp_path, content, expected_error
):
    if content is not None:
        (tmp_path / "bad.mp4").write_bytes(content)
    valid_clip = write_video(tmp_path / "valid_clip.mp4", [get_asleep_image()] * 15, 10)
    status, stdout, stderr = drowsyd("replay", "--json", tmp_path / "bad.mp4", valid_clip)
    assert (status, stderr.count("\n")) == (1, 1)
    assert "bad.mp4" in stderr
    assert expected_error in stderr
    assert [line["event"] for line in parse_json_lines(stdout)] == ["microsleep"]


@pytest.mark.parametrize("name", ["cut.avi", "cut.mkv"])
def test_truncated_video_is_processed_up_to_the_truncation(drowsyd, tmp_path, name):
    clip = write_video(tmp_path / name, [get_asleep_image()] * 40, 10, "MJPG")
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size * 6 // 10])
    status, stdout, stderr = drowsyd("replay", clip)
    assert status == 1
    assert "microsleep" in stdout
    assert "truncated" in stderr


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "mp4v"),
        ("a.avi", "MJPG"),
        ("a.avi", "I420"),
        ("a.mkv", "FFV1"),
        ("a.avi", "RGBA"),
        ("http:a %d.mov", "mp4v"),
    ],
)
def test_all_codecs_yield_same_image_and_timestamps(tmp_path, name, codec):
    frames = list(VideoFile(write_video(tmp_path / name, [get_asleep_image()] * 5, 12.5, codec)))
    assert [frame.t for frame in frames] == approx([0, 0.08, 0.16, 0.24, 0.32])
    assert compute_similarity(frames[-1].image) > 0.97


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("interlaced.mp4", "-flags +ilme+ildct"),
        ("interlaced.ts", "-flags +ilme+ildct -c:v mpeg2video -q:v 3"),
        ("interlaced.h264", "-flags +ilme+ildct"),
        ("ten-bit.mp4", "-pix_fmt yuv420p10le"),
        ("ten-bit.h264", "-pix_fmt yuv420p10le"),
        ("av1.mp4", "-c:v libaom-av1 -cpu-used 8 -usage realtime"),
        ("unfinished.mkv", "-live 1"),
        ("latin-1-title.mp4", os.fsdecode(b"-metadata title=caf\xe9")),
        ("latin-1-title.mkv", os.fsdecode(b"-live 1 -metadata title=caf\xe9")),
        ("half-width.mp4", "-vf scale=160:240,setsar=2/1"),
        ("half-width.h264", "-vf scale=160:240,setsar=2/1"),
        ("half-width.avi", "-vf scale=160:240,setsar=2/1 -c:v rawvideo"),
        ("half-height.mp4", "-vf scale=320:120,setsar=1/2"),
        ("almost-square.mp4", "-vf setsar=640/639:max=1000"),
        ("invalid-aspect-ratio.mp4", "-vf setsar=90/1"),
        (os.fsdecode(b"caf\xe9 %d.mp4"), ""),
        (os.fsdecode(b"caf\xe9 %d.h264"), ""),
    ],
    ids=ascii,
)
def test_unusual_encodings_and_file_names_are_decoded(tmp_path, name, options, colour):
    video = VideoFile(encode_video(tmp_path / name, options, frame_count=5), colour)
    frames = list(video)
    assert [frame.t for frame in frames] == approx([0, 0.1, 0.2, 0.3, 0.4])
    assert min(compute_similarity(frame.image) for frame in frames) > 0.97
    assert not video.is_rate_assumed


@pytest.mark.parametrize("rate_fps", [10, 25, 60])
def test_raw_stream_uses_declared_frame_rate(tmp_path, rate_fps):
    video = VideoFile(encode_video(tmp_path / "a.h264", "", rate_fps, frame_count=4))
    assert [frame.t * rate_fps for frame in video] == approx([0, 1, 2, 3], abs=1e-3)
    assert not video.is_rate_assumed


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.hevc", "-x265-params log-level=0:vui-timing-info=0"), ("a.mjpeg", "-pix_fmt yuvj420p")],
)
def test_raw_stream_without_frame_rate_uses_default_or_given_rate(tmp_path, name, options):
    clip = encode_video(tmp_path / name, options, frame_count=4)
    default_video, overridden_video = VideoFile(clip), VideoFile(clip, rate_fps=5)
    assert default_video.is_rate_assumed
    assert (default_video.rate_fps, list(default_video)[-1].t) == (30, 0.1)
    assert not overridden_video.is_rate_assumed
    assert list(overridden_video)[-1].t == 0.6


def test_given_frame_rate_overrides_timestamps(tmp_path):
    clip = write_video(tmp_path / "a.mp4", [get_asleep_image()] * 3, 25)
    assert [frame.t for frame in VideoFile(clip, rate_fps=10)] == [0, 0.1, 0.2]


def test_raw_stream_with_partial_first_and_last_frame_is_decoded(tmp_path):
    clip = encode_video(tmp_path / "a.h264", "-g 5 -bf 0")
    clip.write_bytes(clip.read_bytes()[1500:-1500])
    assert compute_similarity(next(iter(VideoFile(clip))).image) > 0.97


def test_audio_file_is_rejected(tmp_path, drowsyd):
    soundfile.write(tmp_path / "a.wav", np.zeros(800), 8000)
    assert "not a video" in drowsyd("replay", tmp_path / "a.wav")[2]


def test_replay_of_raw_stream_raises_alarm_and_prints_no_warning(tmp_path):
    command = [sys.executable, "-m", "drowsyd", "replay", encode_video(tmp_path / "a.h264", "")]
    process = subprocess.run(command, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
    assert "microsleep" in process.stdout


def test_latin_1_file_name_does_not_abort_batch(tmp_path):
    clips = [
        encode_video(tmp_path / os.fsdecode(name), "") for name in (b"caf\xe9.mp4", b"next.mp4")
    ]
    command = [sys.executable, "-m", "drowsyd", "replay", *clips]
    strict_environment = os.environ | {
        "PYTHONIOENCODING": "utf-8:strict_environment"
    }  # as in any desktop's locale
    process = subprocess.run(command, capture_output=True, env=strict_environment)
    assert (process.returncode, process.stdout.count(b"microsleep")) == (0, 2), process.stderr


def test_replay_of_container_file_does_not_import_pyav(tmp_path):
    """PyAV would make replay exceed its memory limit."""
    clip = write_video(tmp_path / "a.mp4", [get_asleep_image()] * 2)
    code = "import sys; from drowsyd.cli import main; main(); print('av' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code, "replay", clip]) == b"False\n"


def test_uncompressed_video_bypasses_decoder(tmp_path):
    clip = write_video(tmp_path / "a.avi", [get_asleep_image()] * 2, 10, "I420")
    image = next(iter(VideoFile(clip))).image
    assert image.base.size == 320 * 240 * 3 // 2  # the image is a view of the packet


@pytest.mark.parametrize(
    "filters", ["transpose=cclock", "transpose=cclock,scale=120:320,setsar=2/1"]
)
def test_rotation_metadata_is_applied(tmp_path, filters):
    clip = encode_video(tmp_path / "phone.mp4", f"-vf {filters}", frame_count=3)
    data = bytearray(clip.read_bytes())
    matrix_offset = data.index(b"tkhd") + 44
    data[matrix_offset : matrix_offset + 20] = struct.pack(">5i", 0, 65536, 0, -65536, 0)
    clip.write_bytes(data)
    image = next(iter(VideoFile(clip))).image
    assert compute_similarity(image) > 0.97


def test_annotation_preserves_timing_and_events_and_marks_alarm(drowsyd, tmp_path):
    clip, output_path = (
        write_video(tmp_path / "in.mp4", sample_images(DEMO_CLIP, 7, 10)),
        tmp_path / "out.mp4",
    )
    assert drowsyd("replay", clip, "--annotate", output_path) == drowsyd("replay", clip)
    frames = list(VideoFile(output_path, colour=True))
    red_pixel_counts = [
        cv2.inRange(frame.image, (0, 0, 190), (100, 100, 255)).sum() / 255 for frame in frames
    ]
    assert len(frames) == 90
    assert red_pixel_counts[0] < 50 < 300 < red_pixel_counts[-1]


def test_annotation_rejects_input_path_and_missing_directory(drowsyd, tmp_path):
    clip = write_video(tmp_path / "in.mp4", [get_asleep_image()] * 3)
    original_bytes = clip.read_bytes()
    assert "the clip itself" in drowsyd("replay", clip, "--annotate", clip)[2]
    assert (
        "directory that exists"
        in drowsyd("replay", clip, "--annotate", tmp_path / "no" / "a.mp4")[2]
    )
    assert clip.read_bytes() == original_bytes


@needs_data
def test_overstated_frame_count_is_not_reported_as_truncation():
    video = VideoFile(CLIPS / "lai_a-01.avi")
    times = [frame.t for frame in video]
    assert (video.declared_frame_count, len(times), times[0], times[-1]) == (58, 43, 0, approx(4.2))


@needs_data
def test_variable_frame_rate_uses_timestamps():
    times = [frame.t for frame in VideoFile(CLIPS / "pf1-01.mov")]
    assert (times[1], times[-1] - times[-2]) == approx((0.033, 0.042), abs=0.002)
