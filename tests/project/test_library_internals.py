"""Two modules use undocumented parts of Django for speed. These tests fail when an upgrade changes those parts."""

import inspect
from hashlib import sha256

import pytest
from django.contrib.auth.models import User
from django.core.handlers.asgi import ASGIHandler
from django.db.models.sql.compiler import SQLCompiler

from chat.models.compiled_queries import compile_query


@pytest.mark.parametrize(
    ("method_name", "expected_signature"),
    [
        ("load_middleware", "(self, is_async=False)"),
        ("create_request", "(self, scope, body_file)"),
        ("get_response", "(self, request)"),
        ("send_response", "(self, response, send)"),
    ],
)
def test_methods_that_the_pooled_handler_calls_are_unchanged(method_name, expected_signature):
    assert str(inspect.signature(getattr(ASGIHandler, method_name))) == expected_signature


def test_methods_that_the_pooled_handler_replaces_are_unchanged():
    """If this fails, give chat/project/asgi_handler.py any new step of these methods, then update the digest."""
    source = "".join(map(inspect.getsource, [ASGIHandler.__init__, ASGIHandler.handle, ASGIHandler.run_get_response]))
    assert sha256(source.encode()).hexdigest()[:12] == "e190ad6901de"


def test_prepared_query_is_compiled_once(owner, outsider, monkeypatch):
    compilers, compile_sql = [], SQLCompiler.as_sql
    monkeypatch.setattr(SQLCompiler, "as_sql", lambda self: compilers.append(self) or compile_sql(self))
    find_users = compile_query(lambda pk: User.objects.filter(pk=pk))
    assert [find_users(owner.pk), find_users(outsider.pk)] == [[owner], [outsider]]
    assert len(compilers) == 1
