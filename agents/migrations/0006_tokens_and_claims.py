from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("agents", "0005_realtime"),
        ("tenants", "0002_limits"),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="run",
            name="run_due",
        ),
        migrations.AddField(
            model_name="run",
            name="answered_by",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="run",
            name="by_token",
            field=models.BooleanField(default=False),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("due_at__isnull", False)), fields=["due_at", "tenant"], name="run_due"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("due_at__isnull", False)), fields=["tenant", "-priority", "due_at"], name="run_next"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(condition=models.Q(("leased", True)), fields=["tenant"], name="run_leased"),
        ),
    ]
