from django import forms
from django.http import QueryDict

from drowsyd_depot.fleet.names import normalize_name
from drowsyd_depot.models import Driver


class ErasureConfirmationForm(forms.Form):
    name = forms.CharField()

    def __init__(self, data: QueryDict, driver: Driver) -> None:
        super().__init__(data)
        self._driver = driver

    def clean_name(self) -> str:
        if normalize_name(name := self.cleaned_data["name"]) != self._driver.key:
            raise forms.ValidationError("that is not this driver's name")
        return name
