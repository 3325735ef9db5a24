from decimal import Decimal

import pytest

from chat.llm.errors import ProviderError, ProviderErrorKind
from chat.llm.model_catalog import ModelInfo, list_models
from tests.llm.helpers import MESSAGES, build_model
from tests.support.provider import MockError


@pytest.fixture
def fetch_models(provider, http):
    return lambda models: list_models(http, build_model(MESSAGES, provider.create_script(models=models).base_url))


async def test_gateway_prices_and_features_are_parsed(fetch_models):
    entry = {
        "id": "a/b",
        "name": "B",
        "context_length": 200_000,
        "top_provider": {"max_completion_tokens": 8000},
        "pricing": {"prompt": "0.00000015", "completion": "0.00001", "input_cache_read": "-1"},
        "supported_parameters": ["tools"],
        "architecture": {"input_modalities": ["text", "image"]},
    }
    [model_info] = await fetch_models([entry])
    assert model_info == ModelInfo(
        "a/b", "B", True, True, None, 200_000, 8000, Decimal("0.15"), Decimal(10), efforts=[]
    )
    assert str(model_info.output_price) == "10" and model_info.dialect == {"images": True, "effort_field": "none"}


async def test_listed_efforts_and_cache_write_price_are_read(fetch_models):
    reasoning = {"supported_efforts": ["high", "low"], "mandatory": True}
    [model_info] = await fetch_models(
        [{"id": "a", "reasoning": reasoning, "pricing": {"input_cache_write": "0.000005"}}]
    )
    assert (model_info.dialect, model_info.cache_write_price) == ({"efforts": ["low", "high"]}, 5)


async def test_missing_fields_are_none_and_invalid_entries_are_skipped(fetch_models):
    models = await fetch_models([{"id": "z"}, None, {"id": 7}, {"id": "a", "pricing": "free", "context_length": "big"}])
    assert models == [ModelInfo("a", "a"), ModelInfo("z", "z")]


async def test_pagination_stops_when_page_has_no_new_model(fetch_models):
    capabilities = {"pdf_input": {"supported": True}, "thinking": {"types": {"enabled": {"supported": True}}}}

    def build_page(query):
        id = "b" if query.get("after_id") else "a"
        return {"data": [{"id": id, "capabilities": capabilities}], "has_more": True, "last_id": id}

    first_model, second_model = await fetch_models(build_page)
    assert (first_model.id, second_model.id, second_model.dialect) == ("a", "b", {"pdfs": True, "thinking": "budget"})


@pytest.mark.parametrize(
    ("response", "expected_kind"),
    [
        (MockError(401), ProviderErrorKind.CREDENTIALS),
        ("<html>", ProviderErrorKind.REFUSED),
        ({"data": 7}, ProviderErrorKind.REFUSED),
    ],
)
async def test_invalid_response_raises_provider_error(fetch_models, response, expected_kind):
    with pytest.raises(ProviderError) as error_info:
        await fetch_models(response)
    assert error_info.value.kind is expected_kind
