from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("agents", "0004_doors")]

    operations = [
        migrations.AddField(model_name="run", name="relayed_until", field=models.DateTimeField(null=True)),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("relayed_until__isnull", False)), fields=["relayed_until"], name="run_relayed"
            ),
        ),
    ]
