"""Assembles an episode's clip from its parts, and converts it for browsers without VP9."""

import io
from dataclasses import dataclass
from functools import lru_cache

from django.db.models import QuerySet

from drowsyd.protocol.errors import DrowsydError
from drowsyd_depot.models import ClipPart, Episode

# Every iPhone decodes this profile. The quality keeps eyelids as sharp as in the VP9 clip.
_H264_OPTIONS = {"profile": "baseline", "preset": "veryfast", "crf": "20", "g": "20"}


@dataclass(frozen=True)
class Clip:
    first_part: ClipPart
    video: bytes


def get_clip_parts(episode: Episode) -> QuerySet[ClipPart]:
    return ClipPart.objects.filter(vehicle=episode.vehicle_id, episode=episode.uid).order_by("part")


def load_clip(episode: Episode) -> Clip | None:
    """Return None unless all parts have arrived."""
    parts = list(get_clip_parts(episode))
    if not parts or [part.part for part in parts] != list(range(parts[0].parts)):
        return None
    return Clip(parts[0], b"".join(part.data for part in parts))


@lru_cache(maxsize=4)  # Safari fetches one clip in several range requests
def convert_to_h264(video: bytes) -> bytes:
    """Return an MP4 file with the same timestamps. The result is deterministic."""
    import av

    output_file = io.BytesIO()
    try:
        with (
            av.open(io.BytesIO(video), "r", "mp4") as source,
            av.open(output_file, "w", "mp4") as output,
        ):
            source_stream = source.streams.video[0]
            stream = output.add_stream("libx264", options=dict(_H264_OPTIONS))
            codec, source_codec = stream.codec_context, source_stream.codec_context
            codec.width, codec.height = source_codec.width, source_codec.height
            codec.pix_fmt, codec.thread_count = "yuv420p", 1
            codec.colorspace = source_codec.colorspace
            codec.time_base = source_stream.time_base
            for frame in source.decode(source_stream):
                output.mux(stream.encode(frame))
            output.mux(stream.encode(None))
    except (av.FFmpegError, IndexError) as error:
        raise DrowsydError(f"the clip cannot be converted to H.264: {error}") from error
    return output_file.getvalue()
