"""Adds the external ids of drivers, disputes, and the history of reviews and of the roster."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("drowsyd_depot", "0003_severity_and_silent_reason"),
    ]

    operations = [
        migrations.CreateModel(
            name="Dispute",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("time", models.FloatField()),
                ("text", models.TextField()),
                ("reason", models.TextField()),
                ("resolved_time", models.FloatField(null=True)),
                ("resolved_by", models.TextField(db_default="")),
            ],
        ),
        migrations.CreateModel(
            name="ReviewChange",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("version", models.IntegerField()),
                ("time", models.FloatField(null=True)),
                ("user", models.TextField()),
                ("verdict", models.TextField()),
                ("reason", models.TextField()),
                ("note", models.TextField()),
                ("coached", models.BooleanField()),
            ],
        ),
        migrations.CreateModel(
            name="RosterChange",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("time", models.FloatField(db_index=True)),
                ("user", models.TextField()),
                ("action", models.TextField()),
                ("start", models.FloatField(null=True)),
                ("end", models.FloatField(null=True)),
                ("previous_end", models.FloatField(null=True)),
                ("previous_name", models.TextField(db_default="")),
            ],
        ),
        migrations.AddField(
            model_name="driver",
            name="external_id",
            field=models.TextField(null=True, unique=True),
        ),
        migrations.AddField(
            model_name="episode",
            name="disputed",
            field=models.BooleanField(db_default=False),
        ),
        migrations.AddField(
            model_name="episode",
            name="review_version",
            field=models.IntegerField(db_default=0),
        ),
        migrations.AddField(
            model_name="tripsegment",
            name="sustained_blind_s",
            field=models.FloatField(db_default=0, default=0),
        ),
        migrations.AlterField(
            model_name="driver",
            name="key",
            field=models.TextField(db_index=True),
        ),
        migrations.AddIndex(
            model_name="episode",
            index=models.Index(
                condition=models.Q(("disputed", True)), fields=["time"], name="disputed_episodes"
            ),
        ),
        migrations.AddConstraint(
            model_name="driver",
            constraint=models.UniqueConstraint(
                condition=models.Q(("external_id", None)), fields=("key",), name="one_driver"
            ),
        ),
        migrations.AddField(
            model_name="dispute",
            name="driver",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="disputes",
                to="drowsyd_depot.driver",
            ),
        ),
        migrations.AddField(
            model_name="dispute",
            name="episode",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="disputes",
                to="drowsyd_depot.episode",
            ),
        ),
        migrations.AddField(
            model_name="reviewchange",
            name="episode",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="review_changes",
                to="drowsyd_depot.episode",
            ),
        ),
        migrations.AddField(
            model_name="rosterchange",
            name="driver",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="roster_changes",
                to="drowsyd_depot.driver",
            ),
        ),
        migrations.AddField(
            model_name="rosterchange",
            name="vehicle",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="drowsyd_depot.vehicle",
            ),
        ),
        migrations.AddConstraint(
            model_name="reviewchange",
            constraint=models.UniqueConstraint(
                fields=("episode", "version"), name="one_review_version"
            ),
        ),
    ]
