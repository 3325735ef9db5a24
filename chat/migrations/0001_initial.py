import chat.models.conversations
import chat.models.fields
import django.db.models.deletion
import django.utils.timezone
import uuid
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Secret",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100, unique=True)),
                ("origin", models.CharField(max_length=600)),
                ("sealed_value", models.TextField()),
                ("updated_at", models.DateTimeField(auto_now=True)),
            ],
        ),
        migrations.CreateModel(
            name="Assistant",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("retired_at", models.DateTimeField(blank=True, null=True)),
                ("groups", models.ManyToManyField(blank=True, related_name="assistants", to="auth.group")),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="AssistantVersion",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.PositiveIntegerField()),
                ("name", models.CharField(max_length=100)),
                ("description", models.TextField(blank=True)),
                ("group_names", chat.models.fields.JSONTextField(default=list)),
                ("restored_from", models.PositiveIntegerField(blank=True, null=True)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("system_prompt", models.TextField(blank=True)),
                ("model", models.CharField(max_length=200)),
                ("fallbacks", chat.models.fields.JSONTextField(default=list)),
                ("route_by_reliability", models.BooleanField(default=False)),
                ("tools", chat.models.fields.JSONTextField(default=list)),
                ("tool_choice", chat.models.fields.JSONTextField(default="auto")),
                ("parallel_tool_calls", models.BooleanField(default=True)),
                ("max_steps", models.PositiveSmallIntegerField(default=10)),
                ("effort", models.CharField(blank=True, max_length=10)),
                ("max_output_tokens", models.PositiveIntegerField(blank=True, null=True)),
                ("web_search", models.BooleanField(default=False)),
                ("extra_body", chat.models.fields.JSONTextField(default=dict)),
                ("starters", chat.models.fields.JSONTextField(default=list)),
                (
                    "assistant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="versions", to="chat.assistant"
                    ),
                ),
                (
                    "author",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="assistant",
            name="published",
            field=models.OneToOneField(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="chat.assistantversion"
            ),
        ),
        migrations.CreateModel(
            name="Conversation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("title", models.CharField(blank=True, max_length=200)),
                ("effort", models.CharField(blank=True, max_length=10)),
                ("tools_off", chat.models.fields.JSONTextField(default=list)),
                ("pinned", models.BooleanField(default=False)),
                ("archived", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("updated_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ("deleted_at", models.DateTimeField(null=True)),
                ("erased", models.BooleanField(default=False)),
                (
                    "assistant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="conversations", to="chat.assistant"
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="conversations",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "permissions": [("review_conversation", "Can read everyone's conversations")],
            },
        ),
        migrations.CreateModel(
            name="Message",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("role", models.CharField(choices=[("user", "User"), ("assistant", "Assistant")], max_length=10)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("model", models.CharField(blank=True, max_length=200)),
                (
                    "ending",
                    models.CharField(
                        choices=[
                            ("complete", "Complete"),
                            ("length", "Length"),
                            ("paused", "Paused"),
                            ("refusal", "Refusal"),
                            ("stopped", "Stopped"),
                            ("failed", "Failed"),
                        ],
                        default="complete",
                        max_length=10,
                    ),
                ),
                ("shaping", chat.models.fields.JSONTextField(default=dict)),
                ("notices", chat.models.fields.JSONTextField(default=list)),
                ("origin", models.CharField(blank=True, max_length=250)),
                ("parts", chat.models.fields.JSONTextField()),
                ("native", models.TextField(blank=True)),
                ("text", models.TextField()),
                (
                    "conversation",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="messages", to="chat.conversation"
                    ),
                ),
                (
                    "parent",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="children",
                        to="chat.message",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Feedback",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("helpful", models.BooleanField()),
                ("comment", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "conversation",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="feedback", to="chat.conversation"
                    ),
                ),
                (
                    "message",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="feedback", to="chat.message"
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="conversation",
            name="leaf",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="chat.message"
            ),
        ),
        migrations.CreateModel(
            name="Attachment",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=255)),
                ("media_type", models.CharField(max_length=100)),
                ("size", models.PositiveIntegerField()),
                ("file", models.FileField(upload_to=chat.models.conversations.upload_path)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="attachments",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                ("messages", models.ManyToManyField(related_name="attachments", to="chat.message")),
            ],
        ),
        migrations.CreateModel(
            name="ModelCall",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("model", models.CharField(max_length=200)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("streaming", "Streaming"),
                            ("ok", "Ok"),
                            ("failed", "Failed"),
                            ("interrupted", "Interrupted"),
                        ],
                        default="streaming",
                        max_length=12,
                    ),
                ),
                ("stop_reason", models.CharField(blank=True, max_length=60)),
                ("fault", models.CharField(blank=True, max_length=20)),
                ("http_status", models.PositiveSmallIntegerField(null=True)),
                ("started_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ("first_text_ms", models.PositiveIntegerField(null=True)),
                ("duration_ms", models.PositiveIntegerField(null=True)),
                ("input_tokens", models.PositiveBigIntegerField(default=0)),
                ("output_tokens", models.PositiveBigIntegerField(default=0)),
                ("cached_tokens", models.PositiveBigIntegerField(default=0)),
                ("cache_write_tokens", models.PositiveBigIntegerField(default=0)),
                ("reasoning_tokens", models.PositiveBigIntegerField(default=0)),
                ("cost", models.DecimalField(decimal_places=10, max_digits=24, null=True)),
                ("currency", models.CharField(blank=True, max_length=20)),
                ("estimated_tokens", models.PositiveBigIntegerField(default=0)),
                ("estimated_cost", models.DecimalField(decimal_places=10, max_digits=24, null=True)),
                ("calls", models.PositiveIntegerField(default=0)),
                ("bad_calls", models.PositiveIntegerField(default=0)),
                ("request_digest", models.CharField(max_length=64)),
                ("recipe", chat.models.fields.JSONTextField()),
                ("error", models.TextField(blank=True)),
                ("error_body", models.TextField(blank=True)),
                ("draft", chat.models.fields.JSONTextField(default=list)),
                (
                    "after",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="chat.message"
                    ),
                ),
                (
                    "assistant_version",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="chat.assistantversion",
                    ),
                ),
                (
                    "conversation",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="model_calls",
                        to="chat.conversation",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="model_calls",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="message",
            name="model_call",
            field=models.OneToOneField(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="reply", to="chat.modelcall"
            ),
        ),
        migrations.CreateModel(
            name="Provider",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("retired_at", models.DateTimeField(blank=True, null=True)),
                (
                    "protocol",
                    models.CharField(
                        choices=[
                            ("chat_completions", "chat_completions"),
                            ("responses", "responses"),
                            ("messages", "messages"),
                        ],
                        max_length=20,
                    ),
                ),
                ("base_url", models.CharField(max_length=500)),
                ("sealed_api_key", models.TextField(blank=True)),
                ("preset", models.CharField(blank=True, max_length=40)),
                ("currency", models.CharField(blank=True, max_length=20)),
                ("dialect", chat.models.fields.JSONTextField(default=dict)),
                ("extra_body", chat.models.fields.JSONTextField(default=dict)),
            ],
            options={
                "abstract": False,
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("retired_at", None)), fields=("name",), name="provider_name_in_use"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="ModelProfile",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=200)),
                ("context_tokens", models.PositiveIntegerField(blank=True, null=True)),
                ("max_output_tokens", models.PositiveIntegerField(blank=True, null=True)),
                ("input_price", models.DecimalField(blank=True, decimal_places=6, max_digits=14, null=True)),
                ("cached_input_price", models.DecimalField(blank=True, decimal_places=6, max_digits=14, null=True)),
                ("output_price", models.DecimalField(blank=True, decimal_places=6, max_digits=14, null=True)),
                ("dialect", chat.models.fields.JSONTextField(default=dict)),
                (
                    "provider",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="profiles", to="chat.provider"
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="modelcall",
            name="provider",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="model_calls",
                to="chat.provider",
            ),
        ),
        migrations.AddField(
            model_name="assistantversion",
            name="provider",
            field=models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name="+", to="chat.provider"),
        ),
        migrations.CreateModel(
            name="Quota",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("pooled", models.BooleanField(default=False)),
                ("messages_per_minute", models.PositiveIntegerField(blank=True, null=True)),
                ("tokens_per_day", models.PositiveBigIntegerField(blank=True, null=True)),
                ("tokens_per_month", models.PositiveBigIntegerField(blank=True, null=True)),
                ("cost_per_day", models.DecimalField(blank=True, decimal_places=4, max_digits=14, null=True)),
                ("cost_per_month", models.DecimalField(blank=True, decimal_places=4, max_digits=14, null=True)),
                ("currency", models.CharField(blank=True, max_length=20)),
                (
                    "group",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="quotas",
                        to="auth.group",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="quotas",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("required_tool", models.CharField(blank=True, max_length=64)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("awaiting_approval", "Awaiting Approval"),
                            ("completed", "Completed"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="queued",
                        max_length=20,
                    ),
                ),
                ("attempt", models.PositiveIntegerField(default=0)),
                ("cancel_requested", models.BooleanField(default=False)),
                ("crashes", models.PositiveSmallIntegerField(default=0)),
                ("failure", models.CharField(blank=True, max_length=30)),
                ("failure_detail", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ("finished_at", models.DateTimeField(null=True)),
                ("tallied", models.BooleanField(default=False)),
                (
                    "after",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="chat.message"
                    ),
                ),
                (
                    "conversation",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="runs",
                        to="chat.conversation",
                    ),
                ),
                (
                    "question",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="answers",
                        to="chat.message",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="runs",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="modelcall",
            name="run",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="model_calls", to="chat.run"
            ),
        ),
        migrations.AddField(
            model_name="message",
            name="run",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="replies", to="chat.run"
            ),
        ),
        migrations.CreateModel(
            name="SiteSettings",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("keep_deleted_conversations", models.BooleanField(default=False)),
                ("retention_days", models.PositiveIntegerField(blank=True, null=True)),
                ("title_model", models.CharField(blank=True, max_length=200)),
                (
                    "title_provider",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="chat.provider",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Tool",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("retired_at", models.DateTimeField(blank=True, null=True)),
                ("groups", models.ManyToManyField(blank=True, related_name="tools", to="auth.group")),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="ToolVersion",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.PositiveIntegerField()),
                ("name", models.CharField(max_length=100)),
                ("description", models.TextField(blank=True)),
                ("group_names", chat.models.fields.JSONTextField(default=list)),
                ("restored_from", models.PositiveIntegerField(blank=True, null=True)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("parameters", chat.models.fields.JSONTextField()),
                ("kind", models.CharField(max_length=20)),
                ("config", chat.models.fields.JSONTextField()),
                ("read_only", models.BooleanField()),
                ("needs_approval", models.BooleanField()),
                ("timeout_seconds", models.FloatField(blank=True, null=True)),
                (
                    "author",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "tool",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="versions", to="chat.tool"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ToolCall",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.UUIDField(default=uuid.uuid4)),
                ("name", models.CharField(max_length=200)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("ready", "ready"),
                            ("awaiting_approval", "awaiting_approval"),
                            ("running", "running"),
                            ("ok", "ok"),
                            ("failed", "failed"),
                            ("timeout", "timeout"),
                            ("unknown_tool", "unknown_tool"),
                            ("invalid_json", "invalid_json"),
                            ("schema_mismatch", "schema_mismatch"),
                            ("denied", "denied"),
                            ("cancelled", "cancelled"),
                            ("outcome_unknown", "outcome_unknown"),
                        ],
                        max_length=20,
                    ),
                ),
                ("decided_at", models.DateTimeField(null=True)),
                ("created_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ("started_at", models.DateTimeField(null=True)),
                ("duration_ms", models.PositiveIntegerField(null=True)),
                ("bad_arguments", chat.models.fields.JSONTextField(default=list)),
                ("destination", models.TextField(blank=True)),
                ("arguments", chat.models.fields.JSONTextField(default="")),
                ("result", chat.models.fields.JSONTextField(default="")),
                ("request", chat.models.fields.JSONTextField(default="")),
                ("response", chat.models.fields.JSONTextField(default="")),
                (
                    "conversation",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="tool_calls",
                        to="chat.conversation",
                    ),
                ),
                (
                    "decided_by",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "message",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="tool_calls",
                        to="chat.message",
                    ),
                ),
                (
                    "model_call",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="tool_calls",
                        to="chat.modelcall",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="tool_calls", to="chat.run"
                    ),
                ),
                (
                    "version",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="calls",
                        to="chat.toolversion",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.AddField(
            model_name="tool",
            name="published",
            field=models.OneToOneField(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="chat.toolversion"
            ),
        ),
        migrations.AddConstraint(
            model_name="assistant",
            constraint=models.UniqueConstraint(
                condition=models.Q(("retired_at", None)), fields=("name",), name="assistant_name_in_use"
            ),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(fields=["user", "-updated_at"], name="chat_conver_user_id_e2a76b_idx"),
        ),
        migrations.AddConstraint(
            model_name="modelprofile",
            constraint=models.UniqueConstraint(fields=("provider", "name"), name="one_profile_per_model"),
        ),
        migrations.AddConstraint(
            model_name="assistantversion",
            constraint=models.UniqueConstraint(fields=("assistant", "number"), name="assistant_version_number"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["conversation", "status", "created_at"], name="chat_run_convers_49f38f_idx"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["status", "created_at"], name="chat_run_status_18fe89_idx"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["user", "created_at"], name="chat_run_user_id_04b84d_idx"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(condition=models.Q(("finished_at", None)), fields=["user"], name="active_runs_of_user"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(condition=models.Q(("tallied", False)), fields=["id"], name="runs_to_tally"),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(("finished_at", None)), fields=("conversation",), name="one_active_run"
            ),
        ),
        migrations.AddIndex(
            model_name="modelcall",
            index=models.Index(fields=["conversation", "provider", "model"], name="chat_modelc_convers_e1b89e_idx"),
        ),
        migrations.AddIndex(
            model_name="modelcall",
            index=models.Index(fields=["user", "started_at"], name="chat_modelc_user_id_4e6524_idx"),
        ),
        migrations.AddIndex(
            model_name="modelcall",
            index=models.Index(fields=["provider", "model", "started_at"], name="chat_modelc_provide_818fe9_idx"),
        ),
        migrations.AddIndex(
            model_name="modelcall",
            index=models.Index(
                condition=models.Q(("status", "failed")), fields=["started_at"], name="failed_model_calls"
            ),
        ),
        migrations.AddIndex(
            model_name="modelcall",
            index=models.Index(
                condition=models.Q(("bad_calls__gt", 0)), fields=["started_at"], name="model_calls_with_mistakes"
            ),
        ),
        migrations.AddConstraint(
            model_name="toolversion",
            constraint=models.UniqueConstraint(fields=("tool", "number"), name="tool_version_number"),
        ),
        migrations.AddIndex(
            model_name="toolcall",
            index=models.Index(fields=["conversation", "status", "version"], name="chat_toolca_convers_fc3927_idx"),
        ),
        migrations.AddIndex(
            model_name="toolcall",
            index=models.Index(fields=["status", "created_at"], name="chat_toolca_status_310756_idx"),
        ),
        migrations.AddIndex(
            model_name="toolcall",
            index=models.Index(fields=["version", "status", "created_at"], name="chat_toolca_version_81029f_idx"),
        ),
        migrations.AddConstraint(
            model_name="tool",
            constraint=models.UniqueConstraint(
                condition=models.Q(("retired_at", None)), fields=("name",), name="tool_name_in_use"
            ),
        ),
    ]
