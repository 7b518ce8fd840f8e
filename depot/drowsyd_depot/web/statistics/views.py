import time

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from drowsyd.report.statistics import (
    NO_RECORDS,
    AttentionReason,
    RankingRow,
    format_count,
    sum_totals,
)
from drowsyd_depot.fleet.status import get_vehicle_statuses
from drowsyd_depot.models import Driver, Event, Trip, Vehicle
from drowsyd_depot.statistics.changes import find_configuration_changes
from drowsyd_depot.statistics.configurations import get_configuration_history
from drowsyd_depot.statistics.totals import (
    ReviewedTotals,
    compute_hourly_rates,
    load_blind_reasons,
    sum_segments,
    sum_segments_by,
)
from drowsyd_depot.statistics.trips import summarize_trips
from drowsyd_depot.web.forms import PAGE_SIZE, paginate_rows
from drowsyd_depot.web.permissions import AuthenticatedRequest
from drowsyd_depot.web.statistics.forms import DETAIL_DAY_CHOICES, parse_date_range
from drowsyd_depot.web.statistics.ranking import build_ranking

_TRIP_PAGE_SIZE, _CHANGE_PAGE_SIZE, _MAX_HISTORY_LENGTH = 15, 10, 30


def _build_driver_row(name: str, totals: ReviewedTotals) -> RankingRow:
    row = RankingRow(name, totals)
    if totals.uncoached_alarms:
        text = f"{format_count(totals.uncoached_alarms, 'real alarm')} to talk about"
        row.attention_reasons.append(AttentionReason(-1, "drowsy", text))
    if proportion := totals.false_proportion:
        row.note = f"{proportion.count:,} of {proportion.total_count:,} reviewed alarms were false"
    return row


def show_driver_ranking(request: AuthenticatedRequest) -> HttpResponse:
    date_range = parse_date_range(request)
    segments = date_range.get_segments()
    totals_by_driver = sum_segments_by(
        segments, "driver", excludes_false=True, omitted_fields=["standing_s"]
    )
    load_blind_reasons(segments, "driver", totals_by_driver)
    rows = {
        driver_id: _build_driver_row(
            request.user.format_driver_name(
                driver_id, f"{name} ({external_id})" if external_id not in (None, name) else name
            ),
            totals_by_driver.get(driver_id) or ReviewedTotals(),
        )
        for driver_id, name, external_id in Driver.objects.values_list("id", "name", "external_id")
    }
    context = {
        "date_range": date_range,
        "ranking": build_ranking(request, rows, sum_totals(totals_by_driver.values()), "driver"),
        "unassigned_totals": totals_by_driver.get(None),
        "hourly_rates": compute_hourly_rates(segments),
    }
    return render(request, "statistics/drivers.html", context)


def show_driver(request: HttpRequest, driver_id: int) -> HttpResponse:
    driver = get_object_or_404(Driver, id=driver_id)
    date_range = parse_date_range(request, DETAIL_DAY_CHOICES)
    segments = date_range.get_segments().filter(driver=driver)
    shifts = driver.shifts.select_related("vehicle", "driver").order_by("-start")
    context = {
        "driver": driver,
        "date_range": date_range,
        "totals": sum_segments(segments, excludes_false=True),
        "hourly_rates": compute_hourly_rates(segments),
        "page": paginate_rows(request, shifts),
        "now": time.time(),
    }
    return render(request, "statistics/driver.html", context)


def show_vehicle_ranking(request: HttpRequest) -> HttpResponse:
    date_range = parse_date_range(request)
    segments = date_range.get_segments()
    omitted_fields = "standing_s", "real_alarms", "false_alarms", "uncoached_alarms"
    totals_by_vehicle = sum_segments_by(segments, "vehicle", omitted_fields=omitted_fields)
    load_blind_reasons(segments, "vehicle", totals_by_vehicle)
    fleet_totals = sum_totals(totals_by_vehicle.values())
    rows = {
        vehicle_id: RankingRow(name, totals_by_vehicle[vehicle_id])
        if vehicle_id in totals_by_vehicle
        else RankingRow(name, ReviewedTotals(), [NO_RECORDS])
        for vehicle_id, name in Vehicle.objects.values_list("id", "name")
    }
    context = {
        "date_range": date_range,
        "fleet_totals": fleet_totals,
        "ranking": build_ranking(request, rows, fleet_totals, "vehicle"),
    }
    return render(request, "statistics/vehicles.html", context)


def show_vehicle(request: HttpRequest, vehicle_id: int) -> HttpResponse:
    vehicle = get_object_or_404(Vehicle, id=vehicle_id)
    date_range = parse_date_range(request, DETAIL_DAY_CHOICES)
    page = paginate_rows(request, vehicle.trips.order_by("-start"), _TRIP_PAGE_SIZE)
    faults = Event.objects.filter(trip__vehicle=vehicle, name="fault").select_related("trip")
    context = {
        "vehicle": vehicle,
        "status": get_vehicle_statuses(id=vehicle_id)[0],
        "date_range": date_range,
        "totals": sum_segments(date_range.get_segments().filter(vehicle=vehicle)),
        "page": page,
        "trip_summaries": summarize_trips(list(page)),
        "faults": faults.order_by("-trip__start", "-uptime_s")[:_MAX_HISTORY_LENGTH],
        "configuration_history": get_configuration_history(vehicle)[:_MAX_HISTORY_LENGTH],
    }
    return render(request, "statistics/vehicle.html", context)


def show_trip(request: HttpRequest, trip_id: int) -> HttpResponse:
    trip = get_object_or_404(Trip.objects.select_related("vehicle"), id=trip_id)
    context = {
        "trip": trip,
        "summary": summarize_trips([trip])[0],
        "drivers": Driver.objects.filter(id__in=trip.segments.values("driver")),
        "page": paginate_rows(request, trip.events.order_by("uptime_s", "id"), 4 * PAGE_SIZE),
        "episode_ids": dict(trip.episodes.values_list("uid", "id")),
    }
    return render(request, "statistics/trip.html", context)


def show_changes(request: HttpRequest) -> HttpResponse:
    date_range = parse_date_range(request, default_days=90)
    changes = find_configuration_changes(date_range.get_segments())
    comparable_changes = [change for change in changes if not change.is_upgrade_only]
    context = {
        "date_range": date_range,
        "page": paginate_rows(request, comparable_changes, _CHANGE_PAGE_SIZE),
        "upgrade_count": sum(change.vehicle_count for change in changes if change.is_upgrade_only),
    }
    return render(request, "statistics/changes.html", context)
