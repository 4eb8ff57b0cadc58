import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import tenants.scope


class Migration(migrations.Migration):
    dependencies = [
        ("agents", "0002_immutable_versions"),
        ("tenants", "0001_initial"),
    ]

    operations = [
        migrations.AddField(model_name="run", name="awaits", field=models.CharField(blank=True, max_length=40)),
        migrations.AddField(model_name="firing", name="matter", field=models.CharField(blank=True, max_length=64)),
        migrations.AddField(
            model_name="run",
            name="iteration",
            field=models.PositiveIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="quiet",
            field=models.BooleanField(default=False),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(condition=models.Q(("quiet", False)), fields=["tenant", "id"], name="run_listed"),
        ),
        migrations.CreateModel(
            name="Remedy",
            fields=[
                (
                    "call",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="remedy",
                        serialize=False,
                        to="agents.call",
                    ),
                ),
                (
                    "capsule",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="agents.capsule"
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        db_index=False,
                        default=tenants.scope.current_tenant_id,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="tenants.tenant",
                    ),
                ),
                (
                    "unwanted_by",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="agents.run"
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("quiet", False)), fields=["capsule", "id"], name="run_listed_by_capsule"
            ),
        ),
        migrations.CreateModel(
            name="Agent",
            fields=[
                ("id", models.CharField(max_length=40, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("status", models.CharField(default="idle", max_length=8)),
                ("problem", models.TextField(blank=True)),
                ("started_by", models.CharField(blank=True, max_length=40)),
                ("started_via", models.CharField(blank=True, max_length=40)),
                ("due_at", models.DateTimeField(null=True)),
                (
                    "capsule",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="agents.capsule"
                    ),
                ),
                (
                    "newest",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="agents.run",
                    ),
                ),
                (
                    "newest_own",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="agents.run",
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        db_index=False,
                        default=tenants.scope.current_tenant_id,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="tenants.tenant",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="agent_due")
                ],
            },
        ),
    ]
