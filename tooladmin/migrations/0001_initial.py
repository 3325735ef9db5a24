import chat.models.fields
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('chat', '0001_initial'),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name='SetupLink',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('digest', models.CharField(max_length=64, unique=True)),
            ],
        ),
        migrations.CreateModel(
            name='TallyRevision',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('number', models.BigIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name='Annotation',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('text', models.TextField()),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('author', models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to=settings.AUTH_USER_MODEL)),
                ('conversation', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='annotations', to='chat.conversation')),
                ('message', models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='annotations', to='chat.message')),
            ],
            options={
                'ordering': ['pk'],
            },
        ),
        migrations.CreateModel(
            name='AuditEntry',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('actor_name', models.CharField(blank=True, db_index=True, max_length=150)),
                ('action', models.CharField(db_index=True, max_length=60)),
                ('subject', models.CharField(blank=True, db_index=True, max_length=200)),
                ('detail', chat.models.fields.JSONTextField(default=dict)),
                ('created_at', models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ('actor', models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to=settings.AUTH_USER_MODEL)),
            ],
        ),
        migrations.CreateModel(
            name='Check',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(max_length=200)),
                ('expect', models.CharField(choices=[('tool', 'A call to a tool'), ('no_call', 'An answer without any call'), ('text', 'An answer that contains some text')], max_length=10)),
                ('arguments', chat.models.fields.JSONTextField(default=dict)),
                ('text', models.TextField(blank=True)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('assistant', models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='checks', to='chat.assistant')),
                ('author', models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to=settings.AUTH_USER_MODEL)),
                ('conversation', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='checks', to='chat.conversation')),
                ('run', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='checks', to='chat.run')),
                ('tool', models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, related_name='checks', to='chat.tool')),
            ],
        ),
        migrations.CreateModel(
            name='EmbeddedModel',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('offer', models.CharField(max_length=20)),
                ('path', models.TextField()),
                ('port', models.PositiveIntegerField()),
                ('sealed_key', models.TextField()),
                ('provider', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='chat.provider')),
                ('starter', models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='+', to='chat.assistant')),
            ],
        ),
        migrations.CreateModel(
            name='Evaluation',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('model', models.CharField(blank=True, max_length=200)),
                ('recorded_state', models.CharField(choices=[('running', 'Running'), ('completed', 'Finished'), ('cancelled', 'Stopped'), ('interrupted', 'Interrupted')], default='running', max_length=12)),
                ('attempt', models.PositiveIntegerField(default=0)),
                ('heartbeat_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('assistant_version', models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, related_name='evaluations', to='chat.assistantversion')),
                ('author', models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to=settings.AUTH_USER_MODEL)),
                ('provider', models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='chat.provider')),
                ('tool_version', models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, related_name='evaluations', to='chat.toolversion')),
            ],
        ),
        migrations.CreateModel(
            name='Flag',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('author', models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to=settings.AUTH_USER_MODEL)),
                ('conversation', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, related_name='flag', to='chat.conversation')),
            ],
        ),
        migrations.CreateModel(
            name='Tally',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('topic', models.CharField(choices=[('site', 'Site'), ('user', 'User'), ('model', 'Model'), ('tool', 'Tool')], max_length=5)),
                ('span', models.CharField(max_length=5)),
                ('start', models.DateTimeField()),
                ('key', models.CharField(blank=True, max_length=230)),
                ('runs', models.BigIntegerField(default=0)),
                ('failed_runs', models.BigIntegerField(default=0)),
                ('requests', models.BigIntegerField(default=0)),
                ('failed_requests', models.BigIntegerField(default=0)),
                ('unpriced_requests', models.BigIntegerField(default=0)),
                ('tool_requests', models.BigIntegerField(default=0)),
                ('bad_tool_requests', models.BigIntegerField(default=0)),
                ('input_tokens', models.BigIntegerField(default=0)),
                ('output_tokens', models.BigIntegerField(default=0)),
                ('cached_tokens', models.BigIntegerField(default=0)),
                ('calls', models.BigIntegerField(default=0)),
                ('invalid_json', models.BigIntegerField(default=0)),
                ('unknown_tool', models.BigIntegerField(default=0)),
                ('schema_mismatch', models.BigIntegerField(default=0)),
                ('tool_failures', models.BigIntegerField(default=0)),
                ('costs', chat.models.fields.JSONTextField(default=dict)),
                ('timings', chat.models.fields.JSONTextField(default=dict)),
            ],
            options={
                'indexes': [models.Index(fields=['topic', 'span', 'start', 'key'], name='tooladmin_t_topic_525754_idx')],
            },
        ),
        migrations.CreateModel(
            name='Trial',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('changed', models.BooleanField()),
                ('model', models.CharField(max_length=200)),
                ('verdict', models.CharField(choices=[('pending', 'Waiting'), ('passed', 'Passed'), ('failed', 'Failed'), ('error', 'No verdict')], default='pending', max_length=10)),
                ('reason', models.CharField(blank=True, max_length=30)),
                ('input_tokens', models.PositiveBigIntegerField(default=0)),
                ('output_tokens', models.PositiveBigIntegerField(default=0)),
                ('cost', models.DecimalField(decimal_places=10, max_digits=24, null=True)),
                ('currency', models.CharField(blank=True, max_length=20)),
                ('detail', models.TextField(blank=True)),
                ('tool_versions', chat.models.fields.JSONTextField(default=list)),
                ('expectation', chat.models.fields.JSONTextField()),
                ('replies', chat.models.fields.JSONTextField(default=list)),
                ('assistant_version', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='chat.assistantversion')),
                ('evaluation', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='trials', to='tooladmin.evaluation')),
                ('of_check', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='trials', to='tooladmin.check')),
                ('provider', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='chat.provider')),
            ],
        ),
    ]
