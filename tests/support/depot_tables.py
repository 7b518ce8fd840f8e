"""Prints every table of a depot as JSON, after adding a row to each one that is empty.

Django is set up once in a process, so this runs in its own. It needs no change for a new model.
"""

import json
import os
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

_VALUES_BY_FIELD_TYPE = {
    "BinaryField": bytes(range(256)),
    "BooleanField": True,
    "DateTimeField": datetime(2027, 3, 1, 12, 0, 0, 123000, UTC),
    "FloatField": 0.1 + 0.2,
    "GenericIPAddressField": "192.0.2.1",
    "JSONField": {"é": [1.5, None]},
    "CharField": "é\t\\N",
    "TextField": 'é\t\\N\n"',
}


def fill_and_read_tables(depot):
    environment = os.environ | {
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPATH": str(Path(__file__).parents[1]),
    }
    command = sys.executable, "-m", __name__, depot.directory
    return json.loads(subprocess.check_output(command, env=environment))


def _get_or_create_row(model):
    if row := model.objects.first():
        return row
    values = {
        field.name: _get_or_create_row(field.related_model)
        if field.is_relation
        else _VALUES_BY_FIELD_TYPE.get(field.get_internal_type(), 1)
        for field in model._meta.concrete_fields
        if not field.auto_created and not (field.is_relation and field.null)
    }
    return model.objects.create(**values)


def _print_tables(directory):
    from django.apps import apps

    from drowsyd_depot.cli import set_up_django

    set_up_django(directory)
    for model in apps.get_models():
        _get_or_create_row(model)
    tables = {
        model._meta.db_table: sorted(
            json.dumps(row, default=str, sort_keys=True) for row in model.objects.values()
        )
        for model in apps.get_models()
    }
    print(json.dumps(tables))


if __name__ == "__main__":
    _print_tables(Path(sys.argv[1]))
