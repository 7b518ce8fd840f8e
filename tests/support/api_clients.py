"""A client of the in-process depot's API."""

import csv
import io

from django.test import Client

from drowsyd_depot.accounts.tokens import reset_token
from drowsyd_depot.models import ROLES_BY_LABEL, ApiToken

EPOCH = "1970-01-01T00:00:00Z"


def create_token(role, **fields):
    """Return the secret of a new token."""
    name = f"{role}-{ApiToken.objects.count()}"
    return reset_token(ApiToken(username=name, role=ROLES_BY_LABEL[role], **fields))


def parse_csv(response):
    assert response.status_code == 200, response.text
    return list(csv.DictReader(io.StringIO(response.getvalue().decode("utf-8-sig"), newline="")))


class ApiClient:
    def __init__(self, role="admin", **token_fields):
        headers = {"Authorization": f"Bearer {create_token(role, **token_fields)}"}
        self._client = Client(SERVER_NAME="localhost", enforce_csrf_checks=True, headers=headers)

    def send_request(self, method, path, body=None, **query):
        options = {} if body is None else {"data": body, "content_type": "application/json"}
        return getattr(self._client, method)(f"/api/v1/{path}", query_params=query, **options)

    def get_json(self, path, **query):
        response = self.send_request("get", path, **query)
        assert response.status_code == 200, response.text
        return response.json()

    def get_pages(self, path, **query):
        pages = [self.get_json(path, **query)]
        while pages[-1]["has_more"]:
            pages.append(self.get_json(path, **query | {"cursor": pages[-1]["next_cursor"]}))
        return pages

    def get_items(self, path, **query):
        return [item for page in self.get_pages(path, **query) for item in page["items"]]
