import django.db.models.deletion
from django.db import migrations, models

import tenants.scope


class Migration(migrations.Migration):
    dependencies = [
        ("agents", "0006_tokens_and_claims"),
        ("tenants", "0002_limits"),
    ]

    operations = [
        migrations.CreateModel(
            name="Tally",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("capsule", models.CharField(max_length=40)),
                ("quarter", models.DateTimeField()),
                ("loose", models.BooleanField(default=True)),
                ("completed", models.IntegerField(default=0)),
                ("failed", models.IntegerField(default=0)),
                ("cancelled", models.IntegerField(default=0)),
                ("unfinished", models.IntegerField(default=0)),
                ("dollars", models.FloatField(default=0)),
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
                    models.Index(fields=["tenant", "quarter"], name="tally_by_quarter"),
                    models.Index(condition=models.Q(("loose", True)), fields=["tenant"], name="tally_loose"),
                ],
            },
        ),
    ]
