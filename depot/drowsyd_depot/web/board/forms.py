from django import forms

from drowsyd_depot.fleet.status import VehicleState
from drowsyd_depot.web.forms import FilterForm


class BoardFilterForm(FilterForm):
    state = forms.ChoiceField(
        choices=[(state.value, state.title_text) for state in VehicleState], required=False
    )
