"""What the pages share for reading input: the list filters, pagination and form errors."""

from collections.abc import Sequence
from typing import Any

from django import forms
from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.http import HttpRequest

PAGE_SIZE = 50


class FilterForm(forms.Form):
    """The query parameters of a list page. Subclasses add their own."""

    q = forms.CharField(required=False)

    @classmethod
    def parse_query(cls, request: HttpRequest) -> dict[str, Any]:
        """Return the value of each field. An invalid parameter is ignored, like an absent one."""
        form = cls(request.GET)
        form.full_clean()
        values = {name: form.cleaned_data.get(name) for name in form.fields}
        return values | {"q": (values["q"] or "").casefold()}


def paginate_rows[Row](
    request: HttpRequest, rows: Sequence[Row] | QuerySet[Any, Row], page_size: int = PAGE_SIZE
) -> Page[Row]:
    return Paginator(rows, page_size).get_page(request.GET.get("page"))


def format_form_errors(form: forms.BaseForm) -> str:
    """Return all errors as one line without a final period, each with its field's name."""
    return "; ".join(
        f"{f'{name}: ' if name in form.fields else ''}{message}".removesuffix(".")
        for name, messages in form.errors.items()
        for message in messages
    )
