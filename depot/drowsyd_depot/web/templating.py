"""The Jinja environment: the report's, with the depot's filters and globals added."""

import json
from functools import lru_cache
from typing import Any

import jinja2
from django.conf import settings
from django.contrib.messages import get_messages
from django.http import HttpRequest
from django.urls import reverse

from drowsyd.protocol.dating import DatingSource
from drowsyd.protocol.events import get_event_label
from drowsyd.report import page as report_page
from drowsyd_depot.jobs import get_failing_jobs
from drowsyd_depot.models import Role
from drowsyd_depot.web import time_zones


@lru_cache(maxsize=4096)  # the board repeats its links in each poll; the prefix is constant
def _build_url(name: str, *arguments: object) -> str:
    return reverse(name, args=arguments)


def _build_query_string(request: HttpRequest, **changes: object) -> str:
    """Apply `changes` to the request's query. None removes a parameter; `page` defaults to None."""
    query = request.GET.copy()
    for name, value in ({"page": None} | changes).items():
        query.setlist(name, [] if value is None else [str(value)])
    return f"?{query.urlencode()}"


def create_environment(**options: Any) -> jinja2.Environment:
    environment = report_page.create_environment(**options)
    environment.filters.update(
        local=time_zones.format_time,
        recent_time=time_zones.format_recent_time,
        from_json=json.loads,
        event_label=get_event_label,
    )
    environment.globals.update(
        url=_build_url,
        build_query_string=_build_query_string,
        static=lambda filename: settings.STATIC_URL + filename,
        describe_time_zone=time_zones.describe_time_zone,
        get_messages=get_messages,
        get_failing_jobs=get_failing_jobs,
        retention=settings.DEPOT.settings.keep,
        DatingSource=DatingSource,
        Role=Role,
    )
    return environment
