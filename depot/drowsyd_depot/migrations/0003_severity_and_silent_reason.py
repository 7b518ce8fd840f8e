import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("drowsyd_depot", "0002_standard_names"),
    ]

    operations = [
        migrations.RenameIndex(
            model_name="tripsegment",
            new_name="drowsyd_dep_vehicle_801b2e_idx",
            old_name="drowsyd_dep_vehicle_6fb736_idx",
        ),
        migrations.RenameIndex(
            model_name="tripsegment",
            new_name="drowsyd_dep_driver__ff3a22_idx",
            old_name="drowsyd_dep_driver__aca08c_idx",
        ),
        migrations.AddField(
            model_name="episode",
            name="silent_reason",
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name="event",
            name="severity_override",
            field=models.IntegerField(null=True),
        ),
        migrations.AddField(
            model_name="event",
            name="silent_reason",
            field=models.TextField(null=True),
        ),
        migrations.AlterField(
            model_name="notification",
            name="episode",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="notifications",
                to="drowsyd_depot.episode",
            ),
        ),
        migrations.AlterField(
            model_name="tripsegment",
            name="trip",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="segments",
                to="drowsyd_depot.trip",
            ),
        ),
        migrations.AddIndex(
            model_name="notification",
            index=models.Index(
                condition=models.Q(("due_time__isnull", False)),
                fields=["channel", "due_time"],
                name="pending_notifications",
            ),
        ),
    ]
