"""Users, tokens, login throttling and time zones."""

import io
import re
from datetime import UTC, datetime, timedelta

import pytest
from axes.models import AccessAttempt
from django.core.management import call_command
from django.db.models import F

from drowsyd.protocol.errors import DrowsydError
from drowsyd_depot.accounts.tokens import find_token
from drowsyd_depot.accounts.users import create_or_reset_user
from drowsyd_depot.models import ApiToken, AuditLogEntry, Episode, Role, User
from support.depots import build_alarm


def extract_password(response):
    return re.search(r'id="password">(.+?)<', response.text)[1]


def test_admin_adds_updates_and_removes_user(create_client):
    admin, client = create_client("admin"), create_client()
    password = extract_password(
        admin.post("/admin/", {"name": "desk", "role": "reviewer"}, follow=True)
    )
    assert client.post("/login/", {"username": "desk", "password": password}).url == "/"
    assert [client.get(path).status_code for path in ("/roster/", "/admin/")] == [200, 403]
    url = f"/admin/users/{User.objects.get(username='desk').id}"
    admin.post(url, {"role": "viewer"})
    assert client.get("/roster/").status_code == 403
    assert extract_password(admin.post(url, {"password": ""}, follow=True)) != password
    assert client.get("/").status_code == 302
    assert "Remove desk?" in admin.post(url, {"remove": ""}).text
    assert User.objects.count() == 2
    admin.post(url, {"remove": "", "confirmed": ""})
    assert [user.username for user in User.objects.all()] == ["admin"]


@pytest.mark.parametrize(
    ("fields", "expected_error"),
    [
        ({"name": " admin "}, "admin is already a user"),
        ({"name": "ADMIN"}, "admin already exists"),
        ({"name": "ann", "role": "driver"}, "requires a driver from the roster"),
        ({"name": "ann", "role": "driver", "driver": "Ann"}, "the roster has no driver"),
        ({"name": "x" * 151}, "1 to 150 printable characters"),
        ({"name": "desk", "role": "owner"}, "role: Select a valid choice"),
    ],
)
def test_invalid_new_user_is_rejected(create_client, fields, expected_error):
    assert expected_error in create_client("admin").post("/admin/", fields).text
    assert User.objects.count() == 1


def test_ten_failed_logins_lock_out_one_user_for_five_minutes_or_until_reset(create_client):
    passwords = {name: create_or_reset_user(name, Role.VIEWER) for name in ("desk", "other")}

    def log_in(username, password=None):
        credentials = {"username": username, "password": password or passwords[username]}
        return create_client().post("/login/", credentials)

    def advance_time(minutes):
        AccessAttempt.objects.update(attempt_time=F("attempt_time") - timedelta(minutes=minutes))

    assert [log_in("desk", "wrong").status_code for _ in range(9)] == [200] * 9
    assert log_in("desk").status_code == 302  # which resets the count
    assert [log_in("desk", "wrong").status_code for _ in range(10)] == [200] * 9 + [429]
    assert log_in("other").status_code == 302
    advance_time(4)
    assert "Too many wrong passwords" in log_in("desk").text
    advance_time(1.1)
    assert log_in("desk").status_code == 302
    assert [log_in("desk", "wrong").status_code for _ in range(10)][-1] == 429
    assert log_in("desk", create_or_reset_user("desk", None)).status_code == 302


def test_reload_does_not_reset_or_show_password_again(create_client):
    admin = create_client("admin")
    response = admin.post("/admin/", {"name": "desk"}, follow=True)
    for fields in (None, {"password": ""}):
        if fields:
            url = f"/admin/users/{User.objects.get(username='desk').id}"
            response = admin.post(url, fields, follow=True)
        password = extract_password(response)
        assert response.redirect_chain == [("/admin/", 302)]
        assert password not in admin.get("/admin/").text
        assert User.objects.get(username="desk").check_password(password)


def test_driver_has_one_login_and_is_not_named_in_log(two_driver_trip, create_client):
    admin, fields = create_client("admin"), {"role": "driver", "driver": "late"}
    password = extract_password(admin.post("/admin/", fields | {"name": "Late"}, follow=True))
    assert "already has the user Late" in admin.post("/admin/", fields | {"name": "other"}).text
    response = create_client().post(
        "/login/", {"username": "Late", "password": password}, follow=True
    )
    assert "<h1>My alarms</h1>" in response.text
    assert re.fullmatch(r"driver \d+", AuditLogEntry.objects.get().subject)


def run_command(*arguments):
    call_command(*arguments, stdout=(output := io.StringIO()))
    return output.getvalue().split()[-1]


def test_token_is_created_replaced_and_revoked(two_driver_trip):
    old_secret = run_command("token", "payroll", "--role=viewer", "--personal-data")
    secret = run_command("token", "payroll")
    assert (find_token(old_secret), find_token(secret).can_see_personal_data) == (None, True)
    assert secret not in str(ApiToken.objects.values())
    run_command("token", "payroll", "--revoke")
    assert find_token(secret) is None
    assert find_token(run_command("token", "Late", "--role=driver")).driver.name == "Late"


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        (["user", "ZOË"], "Zoë already exists"),
        (["user", "Zoë", "--personal-data"], "require --role"),
        (["token", "app", "--role=admin", "--driver=Late"], "cannot be limited to one driver"),
        (["token", "app", "--revoke"], "no token is named 'app'"),
    ],
)
def test_invalid_account_command_is_rejected(two_driver_trip, arguments, expected_error):
    User.objects.create(username="Zoë")
    with pytest.raises(DrowsydError, match=expected_error):
        run_command(*arguments)


def test_pages_use_and_name_the_users_time_zone(ingest, create_client):
    ingest(build_alarm(60))
    Episode.objects.update(time=datetime(2027, 1, 10, 20, tzinfo=UTC).timestamp())
    client = create_client("viewer")
    for name, expected_time in (("Asia/Kolkata", "01-11 01:30"), ("America/Lima", "01-10 15:00")):
        client.post("/profile/", {"time_zone": name})
        text = client.get("/review/").text
        assert f"2027-{expected_time}" in text
        assert f"Times are in {name}." in text
    assert "Select a valid choice" in client.post("/profile/", {"time_zone": "../UTC"}).text
    assert "America/Lima" not in create_client("admin").get("/review/").text
