import zoneinfo
from functools import cache

from django import forms

from drowsyd.protocol.errors import DrowsydError
from drowsyd_depot.accounts.users import Permissions
from drowsyd_depot.fleet.drivers import find_driver
from drowsyd_depot.models import ROLES_BY_LABEL, Role


def parse_permissions(role: str | None, personal_data: bool, driver: str | None) -> Permissions:
    """The arguments are form fields or command options. `driver` is a name or an external id."""
    matching_driver = find_driver(driver) if driver else None
    if driver and not matching_driver:
        raise DrowsydError(f"the roster has no driver with the name or id {driver!r}")
    return Permissions(ROLES_BY_LABEL.get(role or "", Role.VIEWER), personal_data, matching_driver)


class PermissionsForm(forms.Form):
    role = forms.ChoiceField(choices=[(label, label) for label in ROLES_BY_LABEL], required=False)
    personal_data = forms.BooleanField(required=False)
    driver = forms.CharField(required=False)

    def get_permissions(self) -> Permissions:
        return parse_permissions(*(self.cleaned_data[name] for name in PermissionsForm.base_fields))


class NewUserForm(PermissionsForm):
    name = forms.CharField()


@cache
def _get_time_zone_choices() -> list[tuple[str, str]]:
    names = sorted(zoneinfo.available_timezones() - {"localtime", "Factory"})
    return [("", "The depot's time zone"), *((name, name) for name in names)]


class TimeZoneForm(forms.Form):
    time_zone = forms.ChoiceField(choices=_get_time_zone_choices, required=False)
