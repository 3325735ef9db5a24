"""A seeded history of many users, models and tools, written with plain INSERTs into an empty database."""

import json
import random
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from datetime import timedelta
from itertools import accumulate, product
from types import SimpleNamespace

from django.contrib.auth.models import User
from django.core.management.color import no_style
from django.db import connection, transaction
from django.utils import timezone

from chat.models import Conversation, Feedback, Message, ModelCall, Provider, Run, ToolCall, ToolVersion
from chat.tools.definition import MODEL_ERROR_STATUSES
from tests.support.chat_fixtures import create_assistant, create_http_tool

MESSAGES_PER_CONVERSATION = 10
BASE_URL = "http://127.0.0.1:9/v1"  # never contacted
COMMON_WORDS = """the a to of and is in for order customer please with how what invoice can you show last week report
delivery price stock weather refund account ticket total status city tomorrow заказ клиент счёт доставка отчёт"""
TOOL_NAMES = """search_orders get_customer get_weather search_docs list_invoices check_stock create_ticket track_parcel
sales_report convert_currency book_meeting issue_refund"""
ARGUMENT_NAMES = ["query", "date", "limit", "status"]
TOOL_STATUS_WEIGHTS = {"ok": 955, "failed": 25, "timeout": 8, "denied": 8, "cancelled": 3, "outcome_unknown": 1}


@dataclass
class ModelSpec:
    provider: str
    currency: str
    model: str
    price: float | None  # of a million input tokens
    first_text_ms: int
    mistake_rate: float
    outage_rate: float


MODEL_SPECS = [
    ModelSpec("Northwind AI", "USD", "atlas-large", 3, 900, 0.01, 0.01),
    ModelSpec("Northwind AI", "USD", "atlas-mini", 0.4, 380, 0.05, 0.01),
    ModelSpec("Europa Cloud", "EUR", "boreal-2", 1.8, 700, 0.025, 0.03),
    ModelSpec("Volga Gateway", "RUB", "atlas-large", 320, 1300, 0.015, 0.05),
    ModelSpec("Volga Gateway", "RUB", "taiga-pro", 90, 600, 0.08, 0.02),
    ModelSpec("Office server", "", "pocket-8b", None, 250, 0.18, 0.0),
]


class TableBuffer:
    """Buffers rows for a bulk INSERT. Omitted columns get the model's default."""

    def __init__(self, model):
        fields = model._meta.concrete_fields
        self.defaults = {field.attname: field.get_db_prep_save(field.get_default(), connection) for field in fields}
        columns = ", ".join(connection.ops.quote_name(field.column) for field in fields)
        self.insert_sql = f"INSERT INTO {model._meta.db_table} ({columns}) VALUES ({', '.join(['%s'] * len(fields))})"
        self.rows, self.row_count = [], 0

    def add_row(self, **columns):
        self.row_count += 1
        self.rows.append(row := self.defaults | columns)
        row["id"] = self.row_count
        return row

    def flush(self):
        with connection.cursor() as cursor:
            cursor.executemany(self.insert_sql, [tuple(row.values()) for row in self.rows])
        self.rows.clear()


class HistoryGenerator:
    def __init__(self, user_count, seed):
        self.random = random.Random(seed)
        self.tables = {
            model: TableBuffer(model) for model in (Conversation, Message, Run, ModelCall, ToolCall, Feedback)
        }
        User.objects.create_superuser("chief")
        self.users = [
            user.pk for user in User.objects.bulk_create(User(username=f"user{index}") for index in range(user_count))
        ]
        self.user_weights = _build_zipf_weights(user_count, 0.6)
        self.tools = [_create_tool_versions(name) for name in TOOL_NAMES.split()]
        self.tool_weights = _build_zipf_weights(len(self.tools), 1)
        self.assistants = [self._create_assistant(index) for index in range(len(MODEL_SPECS))]
        syllables = ["".join(pair) for pair in product("bdklmnrstv", "aeiou")]
        words = COMMON_WORDS.split() + ["".join(triple) for triple in product(syllables, syllables, syllables[:12])]
        weights = _build_zipf_weights(len(words), 1)
        self.sentences = [
            " ".join(self.random.choices(words, cum_weights=weights, k=self.random.randint(5, 14))).capitalize() + "."
            for _ in range(user_count * 100)
        ]

    def _create_assistant(self, index):
        primary_spec, fallback_spec = MODEL_SPECS[index], MODEL_SPECS[index - 1]
        return create_assistant(
            _get_or_create_provider(primary_spec),
            [versions[0].tool for versions in self.tools],
            name=f"{primary_spec.model} at {primary_spec.provider}",
            model=primary_spec.model,
            fallbacks=[{"provider": _get_or_create_provider(fallback_spec).pk, "model": fallback_spec.model}],
            route_by_reliability=index % 2 == 0,
        ).published

    def add_conversation(self, timestamp, progress, message_count):
        """Add a conversation. `progress` goes from 0 to 1 over the whole history, and selects the tool versions."""
        self.now, self.progress = timestamp, progress
        self.model_index = self.random.choices(
            range(len(MODEL_SPECS)), cum_weights=_build_zipf_weights(len(MODEL_SPECS), 1)
        )[0]
        user = self.random.choices(self.users, cum_weights=self.user_weights)[0]
        assistant = self.assistants[self.model_index].assistant_id
        self.conversation_row = self.tables[Conversation].add_row(
            user_id=user, assistant_id=assistant, created_at=self._advance_clock(0)
        )
        self.conversation_columns = {"conversation_id": self.conversation_row["id"]}
        target_row_count = self.tables[Message].row_count + message_count
        question = self._add_run(None)
        self.conversation_row["title"] = question["text"][:80]
        while self.tables[Message].row_count < target_row_count:
            question = self._add_run(question if self.random.random() < 0.04 else None)

    def _add_run(self, regenerated_question):
        question = regenerated_question or self._add_message(
            "user", self._generate_text(2), created_at=self._advance_clock(40)
        )
        self.conversation_row["leaf_id"] = question["id"]
        run_columns = {
            "user_id": self.conversation_row["user_id"],
            "question_id": question["id"],
            "after_id": question["id"],
        }
        run_columns["assistant_id"] = self.conversation_row["assistant_id"]
        self.run_row = self.tables[Run].add_row(
            **self.conversation_columns, **run_columns, attempt=1, created_at=self._advance_clock(0)
        )
        tool_step_count = self.random.choices((0, 1, 2), (64, 28, 8))[0]
        is_completed = all(self._add_step(calls_tools=step < tool_step_count) for step in range(tool_step_count + 1))
        status_columns = {"status": "completed"} if is_completed else {"status": "failed", "failure": "overloaded"}
        self.run_row.update(status_columns, finished_at=self._advance_clock(0))
        if is_completed and self.random.random() < 0.04:
            feedback_columns = {"helpful": self.random.random() < 0.7, "created_at": self._advance_clock(5)}
            self.tables[Feedback].add_row(
                **self.conversation_columns, **feedback_columns, message_id=self.conversation_row["leaf_id"]
            )
        return question

    def _add_step(self, calls_tools):
        spec = MODEL_SPECS[self.model_index]
        while self.random.random() < spec.outage_rate:
            self._add_model_call(
                status="failed", fault="overloaded", http_status=503, error="Overloaded.", duration_ms=200
            )
            if self.random.random() < 0.4:
                return False
        calls = [self._build_tool_call(spec) for _ in range(self.random.choice((1, 1, 1, 2)) if calls_tools else 0)]
        input_tokens, output_tokens = self.random.randint(600, 9000), self.random.randint(20, 700)
        first_text_ms = round(spec.first_text_ms * self.random.lognormvariate(0, 0.45))
        model_call = self._add_model_call(
            status="ok",
            stop_reason="tool_calls" if calls else "stop",
            first_text_ms=None if calls else first_text_ms,
            duration_ms=first_text_ms + output_tokens * 9,
            input_tokens=input_tokens,
            cached_tokens=int(input_tokens * self.random.random() * (0.6 + self.progress * 0.4)),
            output_tokens=output_tokens,
            cost=spec.price and f"{(input_tokens + 4 * output_tokens) * spec.price / 1e6:.10f}",
            calls=len(calls),
            bad_calls=sum(call["status"] in MODEL_ERROR_STATUSES for call in calls),
        )
        run_columns = {
            "run_id": self.run_row["id"],
            "model_call_id": model_call["id"],
            "created_at": self._advance_clock(3),
        }
        reply = self._add_message(
            "assistant", "" if calls else self._generate_text(6), calls, model=spec.model, **run_columns
        )
        for call in calls:
            columns = call | {"arguments": json.dumps(call["arguments"]), "key": f"{self.random.getrandbits(128):032x}"}
            self.tables[ToolCall].add_row(**self.conversation_columns, **run_columns, **columns, message_id=reply["id"])
        return True

    def _add_model_call(self, **columns):
        spec, version = MODEL_SPECS[self.model_index], self.assistants[self.model_index]
        tools = [self._get_current_version(versions).pk for versions in self.tools]
        recipe = (
            f'{{"protocol":"chat_completions","base_url":"{BASE_URL}","dialect":{{}},"extra_body":{{}},'
            f'"max_output_tokens":null,"tools":{tools},"tool_choice":"auto","effort":"","shaping":{{}}}}'
        )
        return self.tables[ModelCall].add_row(
            **self.conversation_columns,
            **columns,
            run_id=self.run_row["id"],
            user_id=self.conversation_row["user_id"],
            provider_id=version.provider_id,
            model=spec.model,
            currency=spec.currency,
            assistant_version_id=version.pk,
            after_id=self.conversation_row["leaf_id"],
            started_at=self._advance_clock(0.01),
            request_digest="0" * 64,
            recipe=recipe,
        )

    def _build_tool_call(self, spec):
        index = self.random.choices(range(len(self.tools)), cum_weights=self.tool_weights)[0]
        version = self._get_current_version(self.tools[index])
        call = {"version_id": version.pk, "name": version.name, "arguments": f'{{"query":"{self._generate_text(1)}"}}'}
        failure = {"result": json.dumps('{"error":"That did not work."}')}
        if self.random.random() < spec.mistake_rate * 1.8 / version.number:
            mistake = self.random.choices(MODEL_ERROR_STATUSES, (1, 2, 7))[0].value
            columns_by_mistake = {
                "unknown_tool": {"version_id": None, "name": f"{version.name}_v2"},
                "invalid_json": {"arguments": '{"query":'},
                "schema_mismatch": {"bad_arguments": json.dumps(self.random.choices(ARGUMENT_NAMES, (1, 6, 2, 3)))},
            }
            return call | failure | columns_by_mistake[mistake] | {"status": mistake}
        status = self.random.choices(list(TOOL_STATUS_WEIGHTS), list(TOOL_STATUS_WEIGHTS.values()))[0]
        if status in ("denied", "cancelled"):
            return call | failure | {"status": status}
        duration_ms = 30_000 if status == "timeout" else round(45 * (index + 1) * self.random.lognormvariate(0, 0.6))
        result = json.dumps(f'{{"found":"{self._generate_text(4)}"}}', ensure_ascii=False)
        response_columns = {"result": result, "response": result, "request": f'"GET {BASE_URL}/{version.name}"'}
        return call | (response_columns if status == "ok" else failure) | {"status": status, "duration_ms": duration_ms}

    def _get_current_version(self, versions):
        return versions[int(self.progress * len(versions))]

    def _add_message(self, role, text, calls=(), **columns):
        parts = [
            {"kind": "call", "id": f"call_{index}", "name": call["name"], "arguments": call["arguments"]}
            for index, call in enumerate(calls)
        ]
        parts = json.dumps(parts or [{"kind": "text", "text": text, "citations": []}], ensure_ascii=False)
        columns |= {"parent_id": self.conversation_row["leaf_id"], "role": role, "text": text, "parts": parts}
        message = self.tables[Message].add_row(**self.conversation_columns, **columns)
        self.conversation_row.update(leaf_id=message["id"], updated_at=message["created_at"])
        return message

    def _generate_text(self, max_sentences):
        return " ".join(self.random.choices(self.sentences, k=self.random.randint(1, max_sentences)))

    def _advance_clock(self, seconds):
        self.now += timedelta(seconds=seconds)
        return str(self.now)


def generate_history(conversations, days, seed=1, defer_indexes=False):
    """Return the row count of each table. The superuser is named `chief`."""
    with connection.constraint_checks_disabled(), transaction.atomic():
        generator = HistoryGenerator(max(conversations // 200, 12), seed)
        with _defer_indexes(generator.tables) if defer_indexes else nullcontext():
            for index, timestamp in enumerate(_generate_timestamps(generator.random, conversations, days)):
                missing_message_count = (index + 1) * MESSAGES_PER_CONVERSATION - generator.tables[Message].row_count
                jitter = generator.random.expovariate(1 / 7) - 7 if index + 1 < conversations else 0
                generator.add_conversation(timestamp, index / conversations, missing_message_count + jitter)
                if index % 2000 == 0 or index + 1 == conversations:
                    for table in generator.tables.values():
                        table.flush()
        with connection.cursor() as cursor:
            for statement in connection.ops.sequence_reset_sql(no_style(), list(generator.tables)):
                cursor.execute(statement)
    return {str(model._meta.verbose_name_plural): table.row_count for model, table in generator.tables.items()}


def _generate_timestamps(rng, count, days):
    """Return `count` sorted timestamps. Traffic grows over time, and is lower at night and at weekends."""
    end_time = timezone.now().replace(tzinfo=None) - timedelta(hours=2)
    hours = [end_time - timedelta(hours=index) for index in range(days * 24)]
    weights = [
        (2 - index / len(hours)) * (1 if 7 <= hour.hour < 19 else 0.15) * (1 if hour.weekday() < 5 else 0.35)
        for index, hour in enumerate(hours)
    ]
    return sorted(hour + timedelta(hours=rng.random()) for hour in rng.choices(hours, weights, k=count))


@contextmanager
def _defer_indexes(models):
    """Drop the indexes during the block: SQLite builds an index several times faster than it updates one."""
    if connection.vendor != "sqlite":
        yield
        return
    tables = {model._meta.db_table for model in models}
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA cache_size = -500000")
        cursor.execute("SELECT tbl_name, name, sql FROM sqlite_master WHERE type = 'index' AND sql IS NOT NULL")
        indexes = {name: sql for table, name, sql in cursor.fetchall() if table in tables}
        for name in indexes:
            cursor.execute(f'DROP INDEX "{name}"')
        yield
        for sql in indexes.values():
            cursor.execute(sql)


def _build_zipf_weights(count, exponent):
    return list(accumulate(1 / rank**exponent for rank in range(1, count + 1)))


def _get_or_create_provider(spec):
    defaults = {"protocol": "chat_completions", "base_url": BASE_URL, "currency": spec.currency}
    return Provider.objects.get_or_create(name=spec.provider, defaults=defaults)[0]


def _create_tool_versions(name):
    parameters = {"type": "object", "properties": {key: {"type": "string"} for key in ARGUMENT_NAMES}}
    tool = create_http_tool(SimpleNamespace(api_url=BASE_URL), name, parameters=parameters)
    version = tool.published
    for number in range(2, 2 + len(name) % 3):
        version.pk, version.number = None, number
        version.save()
    tool.published = version
    tool.save()
    return list(ToolVersion.objects.filter(tool=tool).select_related("tool").order_by("number"))
