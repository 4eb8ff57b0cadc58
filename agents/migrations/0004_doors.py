from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("agents", "0003_ooda"),
        ("tenants", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="run",
            name="collected_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="joined_by",
            field=models.CharField(blank=True, max_length=100),
        ),
        migrations.AddField(
            model_name="thread",
            name="alias",
            field=models.CharField(blank=True, max_length=255),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("joined_by", ""), _negated=True), fields=["tenant", "joined_by"], name="run_joined"
            ),
        ),
        migrations.AddIndex(
            model_name="thread",
            index=models.Index(
                condition=models.Q(("alias", ""), _negated=True), fields=["tenant", "alias"], name="thread_by_alias"
            ),
        ),
    ]
