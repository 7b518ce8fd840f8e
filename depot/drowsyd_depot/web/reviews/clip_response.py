"""Serves a clip to a reviewer, to its driver or through the API."""

import re
import time

from django.http import Http404, HttpRequest, HttpResponse

from drowsyd.protocol.errors import DrowsydError
from drowsyd_depot.accounts.audit import log_action
from drowsyd_depot.models import Account, AuditLogEntry, Episode
from drowsyd_depot.reviews.clips import convert_to_h264, load_clip

_CLIP_LOG_INTERVAL_S = 600  # a video player fetches one clip in several requests


def _build_video_response(video: bytes, range_header: str) -> HttpResponse:
    """Browsers require range requests for seeking, and Safari requires them for playback."""
    size = len(video)
    response = HttpResponse(video, "video/mp4", headers={"Accept-Ranges": "bytes"})
    if match := re.fullmatch(r"bytes=(\d{1,12})-(\d{0,12})", range_header):
        first_byte, last_byte = int(match[1]), min(int(match[2] or size), size - 1)
        if first_byte > last_byte:
            return HttpResponse(status=416, headers={"Content-Range": f"bytes */{size}"})
        response.status_code, response.content = 206, video[first_byte : last_byte + 1]
        response["Content-Range"] = f"bytes {first_byte}-{last_byte}/{size}"
    return response


def build_clip_response(request: HttpRequest, account: Account, episode: Episode) -> HttpResponse:
    """The caller checks the permission. `?codec=h264` converts the clip from VP9."""
    if not (clip := load_clip(episode)):
        raise Http404
    try:
        video = convert_to_h264(clip.video) if request.GET.get("codec") == "h264" else clip.video
    except DrowsydError as error:
        return HttpResponse(str(error), "text/plain", status=422)
    entry = {"action": "watched a clip", "subject": f"alarm {episode.id} of {episode.vehicle.name}"}
    recent_entries = AuditLogEntry.objects.filter(time__gt=time.time() - _CLIP_LOG_INTERVAL_S)
    if not recent_entries.filter(user=account.actor_name, **entry).exists():
        log_action(account, **entry)
    return _build_video_response(video, request.headers.get("Range", ""))
