import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import tenants.scope


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("approvals", "0001_initial"),
        ("auth", "0012_alter_user_first_name_max_length"),
        ("tenants", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Budget",
            fields=[
                ("id", models.CharField(max_length=40, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("name", models.CharField(max_length=64)),
                ("format", models.PositiveSmallIntegerField()),
                ("document", models.TextField()),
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
            name="Bucket",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("period", models.DateField()),
                ("share", models.CharField(max_length=64)),
                ("capsule", models.CharField(blank=True, max_length=64)),
                ("user", models.CharField(blank=True, max_length=255)),
                ("group", models.CharField(blank=True, max_length=255)),
                ("spent", models.CharField(default="0", max_length=64)),
                ("reserved", models.CharField(default="0", max_length=64)),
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
                    "budget",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="buckets",
                        to="agents.budget",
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
                ("tool", models.CharField(blank=True, max_length=128)),
                ("state", models.CharField(max_length=12)),
                ("verdict", models.CharField(blank=True, max_length=8)),
                ("reply_seq", models.PositiveIntegerField(null=True)),
                ("request_seq", models.PositiveIntegerField()),
                ("edit_seq", models.PositiveIntegerField(null=True)),
                ("dry_run_seq", models.PositiveIntegerField(null=True)),
                ("verdict_seq", models.PositiveIntegerField(null=True)),
                ("input_seq", models.PositiveIntegerField(null=True)),
                ("outcome_seq", models.PositiveIntegerField(null=True)),
                ("waiting_for", models.CharField(blank=True, max_length=12)),
                ("waiting_until", models.DateTimeField(null=True)),
                ("answers", models.PositiveSmallIntegerField(default=0)),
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
            ],
        ),
        migrations.CreateModel(
            name="Capsule",
            fields=[
                ("id", models.CharField(max_length=40, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("name", models.CharField(max_length=64)),
                ("access", models.CharField(default="roles", max_length=12)),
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
                "default_permissions": ("view", "run", "edit", "approve"),
            },
        ),
        migrations.CreateModel(
            name="Artifact",
            fields=[
                ("id", models.CharField(max_length=40, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("user", models.CharField(blank=True, max_length=255)),
                ("started_by", models.CharField(max_length=40)),
                ("started_via", models.CharField(blank=True, max_length=40)),
                ("home", models.CharField(max_length=40)),
                ("name", models.CharField(max_length=128)),
                ("last_number", models.PositiveIntegerField(default=0)),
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
                    "capsule",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="agents.capsule",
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
            name="GroupGrant",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("content_object", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="agents.capsule")),
                ("group", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="auth.group")),
                ("permission", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="auth.permission")),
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
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Handover",
            fields=[
                ("id", models.CharField(max_length=40, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("input_seq", models.PositiveIntegerField()),
                ("hash", models.CharField(max_length=64, unique=True)),
                ("ciphertext", models.TextField()),
                ("begun_by", models.CharField(max_length=40)),
                ("begun_via", models.CharField(max_length=40)),
                ("expires_at", models.DateTimeField()),
                (
                    "call",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="+", to="agents.call"),
                ),
                (
                    "secret",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="tenants.secret"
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
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="MemberGrant",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("content_object", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="agents.capsule")),
                ("permission", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="auth.permission")),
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
                ("user", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to=settings.AUTH_USER_MODEL)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Memory",
            fields=[
                ("id", models.CharField(max_length=40, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("user", models.CharField(max_length=255)),
                ("key", models.CharField(max_length=128)),
                ("text", models.TextField()),
                ("embedding", models.TextField(blank=True)),
                ("space", models.CharField(blank=True, max_length=64)),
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
            name="MemoryCopy",
            fields=[
                ("id", models.CharField(max_length=40, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("capsule", models.CharField(max_length=64)),
                ("url", models.TextField()),
                ("secret", models.CharField(max_length=64)),
                ("arrived", models.BooleanField(default=False)),
                ("busy_until", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "memory",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="copies",
                        to="agents.memory",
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
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="PolicyVersion",
            fields=[
                ("id", models.CharField(max_length=40, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("number", models.PositiveIntegerField()),
                ("fingerprint", models.CharField(max_length=71)),
                ("format", models.PositiveSmallIntegerField()),
                ("document", models.TextField()),
                ("published_by", models.CharField(max_length=40)),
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
            name="Run",
            fields=[
                ("id", models.CharField(max_length=40, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("user", models.CharField(blank=True, max_length=255)),
                ("started_by", models.CharField(max_length=40)),
                ("started_via", models.CharField(blank=True, max_length=40)),
                ("kind", models.CharField(default="chat", max_length=8)),
                ("ancestry", models.TextField(blank=True)),
                ("handed", models.BooleanField(default=False)),
                ("turn", models.PositiveIntegerField(null=True)),
                ("history", models.JSONField(null=True)),
                ("title", models.CharField(blank=True, max_length=255)),
                ("priority", models.SmallIntegerField(default=0)),
                ("context", models.TextField(blank=True)),
                ("idempotency_key", models.CharField(blank=True, max_length=255)),
                ("request_digest", models.CharField(blank=True, max_length=100)),
                ("status", models.CharField(default="queued", max_length=24)),
                ("revision", models.PositiveIntegerField(default=1)),
                ("last_seq", models.PositiveIntegerField(default=0)),
                ("end_seq", models.PositiveIntegerField(null=True)),
                ("error_code", models.CharField(blank=True, max_length=64)),
                ("usage", models.JSONField(default=dict)),
                ("reviewed", models.BooleanField(default=False)),
                ("paused_by", models.CharField(blank=True, max_length=40)),
                ("calling", models.CharField(blank=True, max_length=64)),
                ("changed_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("started_at", models.DateTimeField(null=True)),
                ("finished_at", models.DateTimeField(null=True)),
                ("erased_at", models.DateTimeField(null=True)),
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
            name="ModelUse",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("day", models.DateField()),
                ("model", models.CharField(max_length=255)),
                ("input_tokens", models.PositiveBigIntegerField()),
                ("output_tokens", models.PositiveBigIntegerField()),
                ("nanodollars", models.PositiveBigIntegerField(null=True)),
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
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="agents.run"
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="memory",
            name="run",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="agents.run"
            ),
        ),
        migrations.CreateModel(
            name="Hold",
            fields=[
                ("id", models.CharField(max_length=40, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("thread", models.CharField(blank=True, max_length=40)),
                ("user", models.CharField(blank=True, max_length=255)),
                ("reason", models.TextField()),
                ("created_by", models.CharField(max_length=40)),
                ("released_at", models.DateTimeField(null=True)),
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
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="agents.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Charge",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("call", models.CharField(blank=True, max_length=40)),
                ("held", models.CharField(max_length=64, null=True)),
                (
                    "bucket",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="charges", to="agents.bucket"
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
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="agents.run"
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="call",
            name="run",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="calls", to="agents.run"
            ),
        ),
        migrations.AddField(
            model_name="call",
            name="undone_by",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="agents.run",
            ),
        ),
        migrations.CreateModel(
            name="ArtifactVersion",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.PositiveIntegerField()),
                ("base", models.PositiveIntegerField()),
                ("type", models.CharField(max_length=8)),
                ("size", models.PositiveIntegerField()),
                ("seq", models.PositiveIntegerField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "artifact",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="versions",
                        to="agents.artifact",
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
                    models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name="+", to="agents.run"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="StateItem",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(max_length=128)),
                ("value", models.TextField()),
                ("revision", models.PositiveIntegerField()),
                ("updated_at", models.DateTimeField()),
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
                    "run",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="agents.run"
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
        migrations.CreateModel(
            name="Stop",
            fields=[
                ("id", models.CharField(max_length=40, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("capsule", models.CharField(blank=True, max_length=64)),
                ("tool", models.CharField(blank=True, max_length=128)),
                ("reason", models.TextField(blank=True)),
                ("created_by", models.CharField(max_length=40)),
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
            name="Suite",
            fields=[
                ("id", models.CharField(max_length=40, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("name", models.CharField(max_length=64)),
                ("required", models.BooleanField(default=False)),
                ("min_pass_rate", models.FloatField(default=1)),
                ("revision", models.PositiveIntegerField(default=0)),
                (
                    "capsule",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="suites",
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
        migrations.CreateModel(
            name="Evaluation",
            fields=[
                ("id", models.CharField(max_length=40, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("suite_name", models.CharField(max_length=64)),
                ("revision", models.PositiveIntegerField()),
                ("min_pass_rate", models.FloatField()),
                ("status", models.CharField(default="running", max_length=8)),
                ("started_by", models.CharField(max_length=40)),
                ("finished_at", models.DateTimeField(null=True)),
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
                (
                    "suite",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="evaluations",
                        to="agents.suite",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Case",
            fields=[
                ("id", models.CharField(max_length=40, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("name", models.CharField(max_length=255)),
                ("format", models.PositiveSmallIntegerField()),
                ("document", models.TextField()),
                ("user", models.CharField(blank=True, max_length=255)),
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
                    "source",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="agents.run"
                    ),
                ),
                (
                    "suite",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="cases",
                        to="agents.suite",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Thread",
            fields=[
                ("id", models.CharField(max_length=40, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("user", models.CharField(blank=True, max_length=255)),
                ("started_by", models.CharField(max_length=40)),
                ("started_via", models.CharField(blank=True, max_length=40)),
                ("title", models.CharField(blank=True, max_length=255)),
                ("tags", models.TextField(blank=True)),
                ("last_turn", models.PositiveIntegerField(default=0)),
                ("cleared_turn", models.PositiveIntegerField(default=0)),
                ("active_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("archived_at", models.DateTimeField(null=True)),
                ("erased_at", models.DateTimeField(null=True)),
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
            model_name="run",
            name="thread",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="runs",
                to="agents.thread",
            ),
        ),
        migrations.CreateModel(
            name="Trial",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("case", models.CharField(max_length=255)),
                ("status", models.CharField(default="running", max_length=8)),
                ("expect", models.TextField(blank=True)),
                ("failures", models.TextField(default="[]")),
                (
                    "evaluation",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="trials", to="agents.evaluation"
                    ),
                ),
                (
                    "judge",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="agents.run",
                    ),
                ),
                (
                    "run",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="agents.run"
                    ),
                ),
                (
                    "source",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="agents.run"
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
        migrations.CreateModel(
            name="Trigger",
            fields=[
                ("id", models.CharField(max_length=40, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("name", models.CharField(max_length=64)),
                ("format", models.PositiveSmallIntegerField()),
                ("document", models.TextField()),
                ("secret", models.TextField(blank=True)),
                ("salt", models.CharField(max_length=64)),
                ("stored_by", models.CharField(max_length=40)),
                ("stored_via", models.CharField(max_length=40)),
                ("paused", models.BooleanField(default=False)),
                ("due_at", models.DateTimeField(null=True)),
                (
                    "capsule",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="agents.capsule"
                    ),
                ),
                (
                    "last_run",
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
        ),
        migrations.CreateModel(
            name="Firing",
            fields=[
                ("id", models.CharField(max_length=40, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("key", models.CharField(blank=True, max_length=64)),
                ("scheduled_at", models.DateTimeField(null=True)),
                ("outcome", models.CharField(max_length=12)),
                ("detail", models.TextField(blank=True)),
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
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="agents.run",
                    ),
                ),
                (
                    "trigger",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="firings",
                        to="agents.trigger",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="UserCredential",
            fields=[
                ("id", models.CharField(max_length=40, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("user", models.CharField(max_length=255)),
                ("ciphertext", models.TextField()),
                ("refreshing_until", models.DateTimeField(null=True)),
                (
                    "secret",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="tenants.secret",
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
        migrations.CreateModel(
            name="Workspace",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("after", models.CharField(max_length=64)),
                ("seq", models.PositiveIntegerField()),
                ("saved", models.BinaryField()),
                (
                    "run",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="+", to="agents.run"),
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
                "abstract": False,
            },
        ),
        migrations.AddConstraint(
            model_name="budget",
            constraint=models.UniqueConstraint(fields=("tenant", "name"), name="budget_name_once"),
        ),
        migrations.AddConstraint(
            model_name="bucket",
            constraint=models.UniqueConstraint(fields=("budget", "period", "share"), name="bucket_once"),
        ),
        migrations.AddIndex(
            model_name="artifact",
            index=models.Index(fields=["tenant", "id"], name="artifact_by_tenant"),
        ),
        migrations.AddConstraint(
            model_name="artifact",
            constraint=models.UniqueConstraint(fields=("home", "name"), name="artifact_name_once"),
        ),
        migrations.AddConstraint(
            model_name="capsuleversion",
            constraint=models.UniqueConstraint(fields=("capsule", "number"), name="version_number_once"),
        ),
        migrations.AddConstraint(
            model_name="capsule",
            constraint=models.UniqueConstraint(fields=("tenant", "name"), name="capsule_name_once"),
        ),
        migrations.AlterUniqueTogether(
            name="groupgrant",
            unique_together={("group", "permission", "content_object")},
        ),
        migrations.AlterUniqueTogether(
            name="membergrant",
            unique_together={("user", "permission", "content_object")},
        ),
        migrations.AddConstraint(
            model_name="policyversion",
            constraint=models.UniqueConstraint(fields=("tenant", "number"), name="policy_number_once"),
        ),
        migrations.AddIndex(
            model_name="modeluse",
            index=models.Index(fields=["tenant", "day"], name="use_by_day"),
        ),
        migrations.AddIndex(
            model_name="memory",
            index=models.Index(fields=["tenant", "user"], name="memory_by_user"),
        ),
        migrations.AddConstraint(
            model_name="memory",
            constraint=models.UniqueConstraint(fields=("capsule", "user", "key"), name="memory_key_once"),
        ),
        migrations.AddIndex(
            model_name="hold",
            index=models.Index(fields=["tenant", "id"], name="hold_by_tenant"),
        ),
        migrations.AddConstraint(
            model_name="charge",
            constraint=models.UniqueConstraint(fields=("run", "call", "bucket"), name="charge_once"),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(condition=models.Q(("state", "unknown")), fields=["tenant", "id"], name="call_unknown"),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("waiting_until__isnull", False)), fields=["tenant", "id"], name="call_waiting"
            ),
        ),
        migrations.AddConstraint(
            model_name="call",
            constraint=models.UniqueConstraint(fields=("run", "request_seq"), name="call_requested_once"),
        ),
        migrations.AddConstraint(
            model_name="artifactversion",
            constraint=models.UniqueConstraint(fields=("artifact", "number"), name="artifact_version_once"),
        ),
        migrations.AddConstraint(
            model_name="stateitem",
            constraint=models.UniqueConstraint(fields=("capsule", "key"), name="state_key_once"),
        ),
        migrations.AddConstraint(
            model_name="stop",
            constraint=models.UniqueConstraint(fields=("tenant", "capsule", "tool"), name="stop_once"),
        ),
        migrations.AddConstraint(
            model_name="suite",
            constraint=models.UniqueConstraint(fields=("capsule", "name"), name="suite_name_once"),
        ),
        migrations.AddIndex(
            model_name="evaluation",
            index=models.Index(fields=["tenant", "id"], name="evaluation_by_tenant"),
        ),
        migrations.AddConstraint(
            model_name="case",
            constraint=models.UniqueConstraint(fields=("suite", "name"), name="case_name_once"),
        ),
        migrations.AddIndex(
            model_name="thread",
            index=models.Index(fields=["tenant", "id"], name="thread_by_tenant"),
        ),
        migrations.AddIndex(
            model_name="thread",
            index=models.Index(fields=["tenant", "user", "id"], name="thread_by_user"),
        ),
        migrations.AddIndex(
            model_name="thread",
            index=models.Index(
                condition=models.Q(("erased_at", None)), fields=["tenant", "active_at"], name="thread_unerased"
            ),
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
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["tenant", "root"], name="run_by_root"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["tenant", "changed_at"], name="run_by_change"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("finished_at", None), ("turn__isnull", False)),
                fields=["thread", "turn"],
                name="run_turn_unfinished",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("paused_by", ""), _negated=True), fields=["paused_by"], name="run_paused"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("calling", ""), _negated=True), fields=["tenant", "calling"], name="run_calling"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("erased_at", None), ("finished_at__isnull", False)),
                fields=["tenant", "finished_at"],
                name="run_unerased",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(("thread__isnull", False)), fields=("thread", "turn"), name="run_turn_once"
            ),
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
            model_name="trial",
            index=models.Index(condition=models.Q(("status", "running")), fields=["id"], name="trial_open"),
        ),
        migrations.AddIndex(
            model_name="trigger",
            index=models.Index(condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="trigger_due"),
        ),
        migrations.AddConstraint(
            model_name="trigger",
            constraint=models.UniqueConstraint(fields=("tenant", "name"), name="trigger_name_once"),
        ),
        migrations.AddIndex(
            model_name="firing",
            index=models.Index(fields=["trigger", "id"], name="firing_by_trigger"),
        ),
        migrations.AddIndex(
            model_name="firing",
            index=models.Index(fields=["created_at"], name="firing_by_age"),
        ),
        migrations.AddConstraint(
            model_name="firing",
            constraint=models.UniqueConstraint(
                condition=models.Q(("key", ""), _negated=True), fields=("trigger", "key"), name="firing_once"
            ),
        ),
        migrations.AddIndex(
            model_name="usercredential",
            index=models.Index(fields=["tenant", "user"], name="user_credential_by_user"),
        ),
        migrations.AddConstraint(
            model_name="usercredential",
            constraint=models.UniqueConstraint(fields=("secret", "user"), name="user_credential_once"),
        ),
    ]
