from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("chat", "0011_backfill_run_assistant")]

    operations = [
        migrations.AddField("conversation", "stored_bytes", models.PositiveBigIntegerField(default=0)),
        migrations.AddIndex("conversation", models.Index(fields=["user", "stored_bytes"], name="stored_bytes_of_user")),
    ]
