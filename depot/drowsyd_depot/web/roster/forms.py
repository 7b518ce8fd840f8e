from typing import Any

from django import forms

from drowsyd_depot.fleet.names import clean_text
from drowsyd_depot.fleet.roster_file import RosterRow
from drowsyd_depot.fleet.shift_times import DATE_ORDERS, parse_shift_times
from drowsyd_depot.web.forms import FilterForm


class ShiftForm(forms.Form):
    driver = forms.CharField()
    vehicle = forms.CharField()
    start = forms.CharField()
    end = forms.CharField(required=False)

    def clean(self) -> dict[str, Any] | None:
        """The result is a RosterRow in cleaned_data["row"]."""
        if self.errors:
            return None
        values = {name: clean_text(text) for name, text in self.cleaned_data.items()}
        try:
            times = parse_shift_times(values["start"], values["end"])
        except ValueError as error:
            raise forms.ValidationError(str(error)) from error
        return {"row": RosterRow("this shift", values["driver"], values["vehicle"], *times)}


class RosterUploadForm(forms.Form):
    file = forms.FileField()
    first = forms.ChoiceField(choices=[(order, order) for order in DATE_ORDERS], required=False)
    replace = forms.BooleanField(required=False)


class HistoryFilterForm(FilterForm):
    driver = forms.IntegerField(required=False)
