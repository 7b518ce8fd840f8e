"""Makes each existing review the first version in its episode's history."""

from django.db import migrations

_HAS_REVIEW = "verdict != '' OR note != '' OR coached"


class Migration(migrations.Migration):
    dependencies = [("drowsyd_depot", "0004_review_and_roster_history")]

    operations = [
        migrations.RunSQL(
            [
                "INSERT INTO drowsyd_depot_reviewchange "
                '(episode_id, version, "time", "user", verdict, reason, note, coached) '
                "SELECT id, 1, review_time, reviewer, verdict, reason, note, coached "
                f"FROM drowsyd_depot_episode WHERE {_HAS_REVIEW}",
                f"UPDATE drowsyd_depot_episode SET review_version = 1 WHERE {_HAS_REVIEW}",
            ],
            migrations.RunSQL.noop,
        )
    ]
