"""A Procrastinate connector that retries during a PostgreSQL outage. The default one stops its worker."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

import psycopg
from procrastinate import PsycopgConnector
from procrastinate.contrib.django.utils import connector_params
from procrastinate.exceptions import ConnectorException
from psycopg_pool import AsyncConnectionPool

RETRY_SECONDS = 0.5


def _create_pool(kwargs: dict[str, Any], **default_options: Any) -> AsyncConnectionPool:
    """Use autocommit: a query takes one round trip instead of four, and a frozen worker holds no row lock."""

    async def enable_autocommit(connection: psycopg.AsyncConnection) -> None:
        await connection.set_autocommit(True)

    # Short timeouts, or the pool's own back-off would outlast an outage by minutes.
    return AsyncConnectionPool(
        kwargs=kwargs, open=False, configure=enable_autocommit, min_size=2, timeout=2, reconnect_timeout=1
    )


class RetryingConnector(PsycopgConnector):
    def __init__(self) -> None:
        super().__init__(pool_factory=_create_pool, kwargs=connector_params())
        self.reachable_since = time.monotonic()

    async def execute_query_async(self, query: Any, **arguments: Any) -> None:
        try:
            await self._retry_until_reachable(super().execute_query_async, query, **arguments)
        except ConnectorException as error:
            # Ignore the error for a job that recovery deleted after this worker's heartbeat timed out.
            if not isinstance(error.__cause__, psycopg.errors.RaiseException):
                raise

    async def execute_query_one_async(self, query: Any, **arguments: Any) -> dict[str, Any]:
        return await self._retry_until_reachable(super().execute_query_one_async, query, **arguments)

    async def execute_query_all_async(self, query: Any, **arguments: Any) -> list[dict[str, Any]]:
        return await self._retry_until_reachable(super().execute_query_all_async, query, **arguments)

    async def listen_notify(self, *arguments: Any, **options: Any) -> None:
        await self._retry_until_reachable(super().listen_notify, *arguments, **options)

    async def _retry_until_reachable[T](
        self, operation: Callable[..., Awaitable[T]], *arguments: Any, **options: Any
    ) -> T:
        while True:
            try:
                return await operation(*arguments, **options)
            except ConnectorException as error:
                if not isinstance(error.__cause__, psycopg.OperationalError):
                    raise
            await asyncio.sleep(RETRY_SECONDS)
            self.reachable_since = time.monotonic()
