"""Reviewing episodes, serving their clips, and exporting labels."""

import io
import zipfile

import av
import numpy as np
import pytest
from msgspec.structs import replace

from drowsyd.evaluation.labels import Span, read_labels
from drowsyd.media.writer import VideoWriter
from drowsyd.protocol.errors import DrowsydError
from drowsyd_depot.models import AuditLogEntry, Driver, Episode
from drowsyd_depot.reviews.disputes import open_dispute
from drowsyd_depot.reviews.verdicts import ReviewConflictError, review_saved, save_review
from support.depots import VIDEO, build_alarm, build_clip_parts


def test_clip_supports_range_requests_and_is_logged_once(ingest, create_client):
    alarm, client = build_alarm(), create_client("reviewer")
    first_part, last_part = build_clip_parts(alarm)
    ingest(last_part, alarm, last_part)
    page_url = f"/review/{Episode.objects.get().id}/"
    clip_url = page_url + "clip.mp4"
    assert "1 of its 2 parts" in client.get(page_url).text
    assert client.get(clip_url).status_code == 404
    ingest(first_part)
    assert client.get(clip_url).content == VIDEO
    response = client.get(clip_url, HTTP_RANGE="bytes=590-609")
    assert (response.status_code, response.content) == (206, VIDEO[590:610])
    assert client.get(clip_url, HTTP_RANGE="bytes=1000-").status_code == 416
    entries = AuditLogEntry.objects.values_list("user", "action")
    assert list(entries) == [("reviewer", "watched a clip")]


def test_review_form_changes_only_submitted_fields_and_rejects_invalid_ones(ingest, create_client):
    ingest(build_alarm())
    client, url = create_client("reviewer"), f"/review/{Episode.objects.get().id}/save"

    def submit_review(**fields):
        status_code = client.post(url, fields).status_code
        return status_code, *Episode.objects.values_list("verdict", "note", "coached").get()

    assert submit_review(reason="eyes_shut", note=" a\r\nb") == (302, "real", " a\nb", False)
    assert submit_review(coached="on") == (302, "real", " a\nb", True)
    assert submit_review(reason="unknown") == (400, "real", " a\nb", True)
    assert submit_review(note="x" * 4001) == (400, "real", " a\nb", True)
    assert submit_review(reason="", note="\r\n" * 4000) == (302, "", "\n" * 4000, False)


def test_next_visits_every_unreviewed_episode(ingest, create_client):
    alarm = build_alarm(10)
    ingest(alarm, replace(alarm, vehicle="van"), build_alarm(20), build_alarm(30))
    ingest(build_alarm(40, silent=True))
    client, visited_urls = create_client("reviewer"), []
    url = f"/review/{Episode.objects.get(uid=alarm.id, vehicle__name='truck').id}/"
    while url != "/review/":
        visited_urls.append(url)
        response = client.post(url + "save", {"reason": "eyes_open", "next": ""}, follow=True)
        url = response.redirect_chain[-1][0]
    assert (len(visited_urls), Episode.objects.filter(verdict="false").count()) == (4, 4)


def test_exported_labels_are_readable_by_eval(ingest, create_client, tmp_path):
    client = create_client("admin")
    for reason in ("eyes_shut", "looking_down", "not_the_driver", None):
        ingest(alarm := build_alarm(duration_s=2.5), *build_clip_parts(alarm))
        if reason:
            client.post(f"/review/{Episode.objects.get(uid=alarm.id).id}/save", {"reason": reason})
    zipfile.ZipFile(io.BytesIO(client.post("/review/labels.zip").getvalue())).extractall(tmp_path)
    clips = read_labels(tmp_path / "labels.csv")
    assert [clip.spans for clip in clips] == [[Span("closure", 4, 6.5)], []]
    assert [clip.path.read_bytes() for clip in clips] == [VIDEO, VIDEO]


def get_review(episode):
    return Episode.objects.values_list("reason", "note", "coached").get(id=episode.id)


def test_outdated_form_never_overwrites_another_review(ingest, create_client):
    ingest(build_alarm())
    episode, client = Episode.objects.get(), create_client("reviewer")
    url, outdated_form = f"/review/{episode.id}/save", {"version": 0, "note": ""}
    save_review(episode, "first", {"reason": "eyes_shut", "note": "Tired", "coached": True}, 0)
    assert client.post(url, outdated_form | {"next": ""}).status_code == 302
    assert client.post(url, outdated_form | {"reason": "eyes_shut"}).status_code == 302
    response = client.post(url, outdated_form | {"reason": "eyes_open", "note": "Alert"})
    assert response.status_code == 409
    assert "Your note was: Alert" in response.text
    assert get_review(episode) == ("eyes_shut", "Tired", True)

    current_form = {"version": 1, "note": "Tired", "coached": "on", "reason": "eyes_open"}
    html = client.post(url, current_form, follow=True).text
    history = episode.review_changes.order_by("version").values_list("user", "reason")
    assert list(history) == [("first", "eyes_shut"), ("reviewer", "eyes_open")]
    assert "Real: eyes shut." in html


def test_concurrent_changes_of_different_fields_are_merged_and_signalled(ingest):
    ingest(build_alarm())
    episode, signals = Episode.objects.get(), []

    def record_signal(episode, changed_fields, **_):
        signals.append((episode.review_version, changed_fields))

    review_saved.connect(record_signal)
    save_review(episode, "first", {"reason": "eyes_shut", "note": ""}, 0)
    save_review(episode, "second", {"reason": "", "note": "Tired"}, 0)
    with pytest.raises(ReviewConflictError, match="changed note;"):
        save_review(episode, "first", {"note": "Alert", "coached": True}, 1)
    assert get_review(episode) == ("eyes_shut", "Tired", False)
    assert signals == [(1, {"reason"}), (2, {"note"})]


def test_dispute_is_listed_until_the_verdict_is_kept_or_changed(two_driver_trip, create_client):
    episode, client = Episode.objects.earliest("time"), create_client("reviewer")
    url = f"/review/{episode.id}/"
    with pytest.raises(DrowsydError, match="no verdict"):
        open_dispute(episode, episode.driver, "I sneezed")
    save_review(episode, "first", {"reason": "eyes_shut"})
    for driver, text, expected_error in (
        (Driver.objects.get(name="Late"), "I sneezed", "another driver"),
        (episode.driver, " ", "1 to 4,000 characters"),
    ):
        with pytest.raises(DrowsydError, match=expected_error):
            open_dispute(episode, driver, text)
    for path, fields in (("keep", {}), ("save", {"reason": "eyes_open"})):
        open_dispute(episode, episode.driver, "I sneezed")
        with pytest.raises(DrowsydError, match="already disputed"):
            open_dispute(episode, episode.driver, "Really")
        client.post(url + "save", {"note": f"before {path}"})
        assert url in client.get("/review/?show=disputed").text
        assert "I sneezed" in client.get(url).text
        client.post(url + path, fields)
        assert url not in client.get("/review/?show=disputed").text
    assert list(episode.disputes.values_list("resolved_by", flat=True)) == ["reviewer"] * 2
    viewer_html = create_client("viewer").get(url).text
    for personal_text in ("I sneezed", "before keep", "before save", "Early", "52.5"):
        assert personal_text in client.get(url).text
        assert personal_text not in viewer_html


@pytest.mark.parametrize("list_name", ["coach", "real", "all"])
def test_next_stays_in_the_selected_list(ingest, create_client, list_name):
    ingest(*(build_alarm(age_s, name) for age_s, name in enumerate(["truck", "van"] * 3)))
    for episode in Episode.objects.all():
        save_review(episode, "first", {"reason": "eyes_shut"})
    episodes = Episode.objects.filter(vehicle__name="van").order_by("-time")
    client = create_client("reviewer")
    query = f"?show={list_name}&vehicle={episodes[0].vehicle_id}"
    next_urls = [
        client.post(
            f"/review/{episode.id}/save{query}", {"coached": "on", "next": ""}, follow=True
        ).redirect_chain[-1][0]
        for episode in episodes
    ]
    expected_paths = [f"/review/{episode.id}/" for episode in episodes[1:]] + ["/review/"]
    assert next_urls == [path + query for path in expected_paths]


def test_clip_is_also_served_as_h264_with_the_same_frames(ingest, create_client, tmp_path):
    times = [0, 0.1, 0.2, 0.6, 0.7]
    with VideoWriter(path := tmp_path / "clip.mp4", 10) as writer:
        for t in times:
            writer.write(t, np.full((48, 64), 50 + 200 * t, np.uint8))
    ingest(alarm := build_alarm(), *build_clip_parts(alarm, path.read_bytes()))
    ingest(damaged_alarm := build_alarm(), *build_clip_parts(damaged_alarm))
    client = create_client("reviewer")
    url, damaged_url = (
        f"/review/{episode.id}/clip.mp4?codec=h264" for episode in Episode.objects.order_by("id")
    )
    with av.open(io.BytesIO(video := client.get(url).content)) as container:
        codec = container.streams.video[0].codec_context
        frames = [(frame.time, frame.to_rgb().to_ndarray().mean()) for frame in container.decode()]
        assert (codec.name, codec.profile) == ("h264", "Constrained Baseline")
    assert [t for t, _ in frames] == pytest.approx(times)
    assert [level for _, level in frames] == pytest.approx([50 + 200 * t for t in times], abs=3)
    assert client.get(url, HTTP_RANGE="bytes=0-1").content == video[:2]
    assert client.get(damaged_url).status_code == 422
