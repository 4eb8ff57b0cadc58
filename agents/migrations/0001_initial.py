import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import tenants.scope


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("approvals", "0001_initial"),
        ("tenants", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Capsule",
            fields=[
                ("id", models.CharField(max_length=40, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("name", models.CharField(max_length=64)),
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
        ),
        migrations.CreateModel(
            name="CapsuleVersion",
            fields=[
                ("id", models.CharField(max_length=40, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("number", models.PositiveIntegerField()),
                ("fingerprint", models.CharField(max_length=71)),
                ("format", models.PositiveSmallIntegerField()),
                ("document", models.TextField()),
                ("published_by", models.CharField(max_length=40)),
                (
                    "capsule",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="versions",
                        to="agents.capsule",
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
        ),
        migrations.AddField(
            model_name="capsule",
            name="active",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="agents.capsuleversion",
            ),
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                ("id", models.CharField(max_length=40, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("kind", models.CharField(default="chat", max_length=8)),
                ("thread", models.CharField(blank=True, max_length=40)),
                ("user", models.CharField(blank=True, max_length=255)),
                ("started_by", models.CharField(max_length=40)),
                ("started_via", models.CharField(blank=True, max_length=40)),
                ("title", models.CharField(blank=True, max_length=255)),
                ("priority", models.SmallIntegerField(default=0)),
                ("idempotency_key", models.CharField(blank=True, max_length=255)),
                ("request_digest", models.CharField(blank=True, max_length=100)),
                ("status", models.CharField(default="queued", max_length=24)),
                ("revision", models.PositiveIntegerField(default=1)),
                ("last_seq", models.PositiveIntegerField(default=0)),
                ("end_seq", models.PositiveIntegerField(null=True)),
                ("error_code", models.CharField(blank=True, max_length=64)),
                ("usage", models.JSONField(default=dict)),
                ("reviewed", models.BooleanField(default=False)),
                ("started_at", models.DateTimeField(null=True)),
                ("finished_at", models.DateTimeField(null=True)),
                ("due_at", models.DateTimeField(null=True)),
                ("leased", models.BooleanField(default=False)),
                ("fence", models.PositiveIntegerField(default=0)),
                ("recoveries", models.PositiveIntegerField(default=0)),
                (
                    "capsule",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="agents.capsule",
                    ),
                ),
                (
                    "parent",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="agents.run",
                    ),
                ),
                (
                    "root",
                    models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name="+", to="agents.run"),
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
                    "version",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="agents.capsuleversion",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Call",
            fields=[
                ("id", models.CharField(max_length=40, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("step", models.PositiveIntegerField()),
                ("tool", models.CharField(blank=True, max_length=64)),
                ("state", models.CharField(max_length=12)),
                ("verdict", models.CharField(blank=True, max_length=8)),
                ("request_seq", models.PositiveIntegerField()),
                ("verdict_seq", models.PositiveIntegerField(null=True)),
                ("outcome_seq", models.PositiveIntegerField(null=True)),
                (
                    "approval",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="call",
                        to="approvals.approval",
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
                    "run",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="calls",
                        to="agents.run",
                    ),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="capsuleversion",
            constraint=models.UniqueConstraint(fields=("capsule", "number"), name="version_number_once"),
        ),
        migrations.AddConstraint(
            model_name="capsule",
            constraint=models.UniqueConstraint(fields=("tenant", "name"), name="capsule_name_once"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("due_at__isnull", False)), fields=["-priority", "due_at"], name="run_due"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["tenant", "id"], name="run_by_tenant"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["tenant", "status", "id"], name="run_by_status"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["capsule", "id"], name="run_by_capsule"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["tenant", "user", "id"], name="run_by_user"),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(("idempotency_key", ""), _negated=True),
                fields=("tenant", "user", "idempotency_key"),
                name="run_idempotency_key_once",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=models.Q(("leased", False), ("due_at__isnull", False), _connector="OR"),
                name="run_lease_expires",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("status__in", ["cancelled", "completed", "failed", "timed_out"]), _negated=True),
                    ("end_seq__isnull", False),
                    _connector="OR",
                ),
                name="run_ends_with_an_entry",
            ),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(condition=models.Q(("state", "unknown")), fields=["tenant", "id"], name="call_unknown"),
        ),
        migrations.AddConstraint(
            model_name="call",
            constraint=models.UniqueConstraint(fields=("run", "request_seq"), name="call_requested_once"),
        ),
    ]
