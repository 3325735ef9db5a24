"""Large tool responses are parsed one at a time, whoever requested them."""

import asyncio
import threading

from chat.tools import capacity


def test_large_results_of_all_users_share_one_thread():
    barrier = threading.Barrier(2, timeout=20)

    async def process_results(size, function):
        return await asyncio.gather(*(capacity.process_data(user_id, size, function) for user_id in (1, 2)))

    assert sorted(asyncio.run(process_results(capacity.MAX_CONCURRENT_SIZE, barrier.wait))) == [0, 1]
    thread_names = asyncio.run(
        process_results(capacity.MAX_CONCURRENT_SIZE + 1, lambda: threading.current_thread().name)
    )
    assert thread_names == ["tool-large-result_0"] * 2
