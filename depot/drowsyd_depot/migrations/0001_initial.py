import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="User",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("password", models.CharField(max_length=128, verbose_name="password")),
                (
                    "last_login",
                    models.DateTimeField(blank=True, null=True, verbose_name="last login"),
                ),
                ("username", models.CharField(max_length=150, unique=True)),
                ("role", models.IntegerField(default=1)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Driver",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField()),
                ("key", models.TextField(unique=True)),
            ],
        ),
        migrations.CreateModel(
            name="Fact",
            fields=[
                ("name", models.TextField(primary_key=True, serialize=False)),
                ("value", models.JSONField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="LogLine",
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
                ("subject", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="SetAside",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("time", models.FloatField()),
                ("topic", models.TextField()),
                ("size", models.IntegerField()),
                ("cause", models.TextField()),
                ("sample", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Trip",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("uid", models.TextField()),
                ("boot_time", models.FloatField()),
                ("dated", models.IntegerField()),
                ("first_s", models.FloatField()),
                ("last_s", models.FloatField()),
                ("start", models.FloatField()),
                ("end", models.FloatField(db_index=True)),
                ("stale_since", models.FloatField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Vehicle",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField(unique=True)),
                ("health", models.JSONField(default=dict)),
                ("order", models.JSONField(default=dict)),
                ("online", models.BooleanField(null=True)),
                ("clean_stop", models.BooleanField(null=True)),
                ("seen", models.FloatField(null=True)),
                ("blind_since", models.FloatField(null=True)),
                ("boot_time", models.FloatField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Episode",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("uid", models.TextField()),
                ("name", models.TextField()),
                ("uptime_s", models.FloatField()),
                ("ended", models.BooleanField()),
                ("silent", models.BooleanField()),
                ("trial", models.BooleanField()),
                ("duration_s", models.FloatField(null=True)),
                ("speed_kmh", models.FloatField(null=True)),
                ("latitude", models.FloatField(null=True)),
                ("longitude", models.FloatField(null=True)),
                ("settings", models.TextField()),
                ("model", models.TextField()),
                ("time", models.FloatField(db_index=True)),
                ("worst", models.TextField()),
                ("verdict", models.TextField(db_default="")),
                ("reason", models.TextField(db_default="")),
                ("note", models.TextField(db_default="")),
                ("reviewer", models.TextField(db_default="")),
                ("reviewed", models.FloatField(null=True)),
                ("coached", models.BooleanField(db_default=False)),
                (
                    "driver",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="episodes",
                        to="drowsyd_depot.driver",
                    ),
                ),
                (
                    "trip",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="episodes",
                        to="drowsyd_depot.trip",
                    ),
                ),
                (
                    "vehicle",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="episodes",
                        to="drowsyd_depot.vehicle",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="trip",
            name="vehicle",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="trips",
                to="drowsyd_depot.vehicle",
            ),
        ),
        migrations.CreateModel(
            name="Trace",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("episode", models.TextField()),
                ("received", models.FloatField(db_index=True)),
                ("samples", models.TextField()),
                (
                    "vehicle",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="drowsyd_depot.vehicle",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Stint",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("settings", models.TextField()),
                ("model", models.TextField()),
                ("trial", models.BooleanField()),
                ("start", models.FloatField(db_index=True)),
                ("monitored_s", models.FloatField(default=0)),
                ("blind_s", models.FloatField(default=0)),
                ("standing_s", models.FloatField(default=0)),
                ("alarms", models.IntegerField(default=0)),
                ("trial_alarms", models.IntegerField(default=0)),
                ("untimed_alarms", models.IntegerField(default=0)),
                ("real_alarms", models.IntegerField(default=0)),
                ("false_alarms", models.IntegerField(default=0)),
                ("uncoached_alarms", models.IntegerField(default=0)),
                ("sleep", models.IntegerField(default=0)),
                ("drowsy", models.IntegerField(default=0)),
                ("distracted", models.IntegerField(default=0)),
                ("yawn", models.IntegerField(default=0)),
                ("fault", models.IntegerField(default=0)),
                ("by_hour", models.BinaryField()),
                (
                    "driver",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="drowsyd_depot.driver",
                    ),
                ),
                (
                    "trip",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="stints",
                        to="drowsyd_depot.trip",
                    ),
                ),
                (
                    "vehicle",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="drowsyd_depot.vehicle",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Shift",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("start", models.FloatField()),
                ("end", models.FloatField(null=True)),
                (
                    "driver",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="shifts",
                        to="drowsyd_depot.driver",
                    ),
                ),
                (
                    "vehicle",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="shifts",
                        to="drowsyd_depot.vehicle",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Notice",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("channel", models.TextField()),
                ("kind", models.TextField()),
                ("key", models.TextField()),
                ("cause", models.TextField(db_default="")),
                ("time", models.FloatField(db_index=True)),
                ("due", models.FloatField(null=True)),
                ("queued", models.FloatField()),
                ("attempts", models.IntegerField(db_default=0)),
                ("sent", models.FloatField(null=True)),
                (
                    "episode",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="notices",
                        to="drowsyd_depot.episode",
                    ),
                ),
                (
                    "vehicle",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="drowsyd_depot.vehicle",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ClipPart",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("episode", models.TextField()),
                ("received", models.FloatField(db_index=True)),
                ("part", models.IntegerField()),
                ("parts", models.IntegerField()),
                ("alarm_s", models.FloatField()),
                ("onset_s", models.FloatField()),
                ("length_s", models.FloatField()),
                ("data", models.BinaryField()),
                (
                    "vehicle",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="drowsyd_depot.vehicle",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Period",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("uptime_s", models.FloatField()),
                ("monitored_s", models.FloatField()),
                ("blind_s", models.FloatField()),
                ("standing_s", models.FloatField()),
                ("settings", models.TextField()),
                ("trial", models.BooleanField()),
                ("model", models.TextField()),
                (
                    "trip",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="periods",
                        to="drowsyd_depot.trip",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("trip", "uptime_s"), name="one_period")
                ],
            },
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("uid", models.TextField()),
                ("name", models.TextField()),
                ("uptime_s", models.FloatField()),
                ("ended", models.BooleanField()),
                ("silent", models.BooleanField()),
                ("trial", models.BooleanField()),
                ("duration_s", models.FloatField(null=True)),
                ("speed_kmh", models.FloatField(null=True)),
                ("latitude", models.FloatField(null=True)),
                ("longitude", models.FloatField(null=True)),
                ("settings", models.TextField()),
                ("model", models.TextField()),
                ("episode", models.TextField(null=True)),
                ("is_grouped_here", models.BooleanField()),
                ("heard_s", models.FloatField(null=True)),
                ("details", models.TextField()),
                (
                    "trip",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="events",
                        to="drowsyd_depot.trip",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("episode__isnull", False)),
                        fields=["trip", "episode"],
                        name="parts",
                    ),
                    models.Index(
                        condition=models.Q(("name", "fault")), fields=["trip"], name="faults"
                    ),
                ],
                "constraints": [models.UniqueConstraint(fields=("trip", "uid"), name="one_event")],
            },
        ),
        migrations.AddIndex(
            model_name="trip",
            index=models.Index(fields=["vehicle", "start"], name="drowsyd_dep_vehicle_1b70c5_idx"),
        ),
        migrations.AddIndex(
            model_name="trip",
            index=models.Index(
                condition=models.Q(("stale_since__isnull", False)),
                fields=["stale_since"],
                name="stale",
            ),
        ),
        migrations.AddConstraint(
            model_name="trip",
            constraint=models.UniqueConstraint(fields=("vehicle", "uid"), name="one_trip"),
        ),
        migrations.AddConstraint(
            model_name="trace",
            constraint=models.UniqueConstraint(fields=("vehicle", "episode"), name="one_trace"),
        ),
        migrations.AddIndex(
            model_name="stint",
            index=models.Index(fields=["vehicle", "start"], name="drowsyd_dep_vehicle_6fb736_idx"),
        ),
        migrations.AddIndex(
            model_name="stint",
            index=models.Index(fields=["driver", "start"], name="drowsyd_dep_driver__aca08c_idx"),
        ),
        migrations.AddIndex(
            model_name="shift",
            index=models.Index(fields=["vehicle", "start"], name="drowsyd_dep_vehicle_a18be5_idx"),
        ),
        migrations.AddIndex(
            model_name="notice",
            index=models.Index(
                condition=models.Q(("due__isnull", False)), fields=["channel", "due"], name="due"
            ),
        ),
        migrations.AddConstraint(
            model_name="notice",
            constraint=models.UniqueConstraint(
                fields=("vehicle", "channel", "key"), name="one_notice"
            ),
        ),
        migrations.AddIndex(
            model_name="episode",
            index=models.Index(
                condition=models.Q(("silent", False)), fields=["verdict", "time"], name="queue"
            ),
        ),
        migrations.AddIndex(
            model_name="episode",
            index=models.Index(
                condition=models.Q(("coached", False), ("verdict", "real")),
                fields=["time"],
                name="to_coach",
            ),
        ),
        migrations.AddIndex(
            model_name="episode",
            index=models.Index(fields=["vehicle", "time"], name="drowsyd_dep_vehicle_00e38b_idx"),
        ),
        migrations.AddIndex(
            model_name="episode",
            index=models.Index(fields=["driver", "time"], name="drowsyd_dep_driver__4d65c0_idx"),
        ),
        migrations.AddConstraint(
            model_name="episode",
            constraint=models.UniqueConstraint(fields=("vehicle", "uid"), name="one_episode"),
        ),
        migrations.AddConstraint(
            model_name="clippart",
            constraint=models.UniqueConstraint(
                fields=("vehicle", "episode", "part"), name="one_part"
            ),
        ),
    ]
