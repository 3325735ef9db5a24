"""Runs the real llama.cpp on tiny weights from a mock hub."""

import os
import socket
from contextlib import suppress

import httpx
import psutil
import pytest

from chat.models import Assistant, Provider
from tests.support.process import ApiClient, Node
from tests.support.subprocesses import wait_until
from tooladmin.assistants.services import AssistantSerializer
from tooladmin.common import persistence
from tooladmin.models.setup import EmbeddedModel
from tooladmin.setup.embedded import model_catalog
from tooladmin.setup.embedded.model_manager import manager

if not os.environ.get("CI"):
    pytest.importorskip("xllamacpp", reason="the embedded model needs the `local` extra")

import gguf
import numpy as np

from tests.tooladmin.setup.hub import MockHub, build_tiny_files, build_tiny_weights
from tooladmin.setup.model_process import smollm

pytestmark = pytest.mark.django_db(transaction=True)

SETUP_URL = "/dashboard/setup/"


@pytest.fixture(autouse=True)
def hub(monkeypatch, settings, tmp_path):
    settings.DATA_DIR = tmp_path
    with MockHub() as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        for name in ("HF_TOKEN", "HF_HUB_OFFLINE"):
            monkeypatch.delenv(name, raising=False)
        yield hub
        manager.cancel()
        manager.stop()


@pytest.fixture
def gguf_file(tmp_path):
    sources = []
    for name, content in build_tiny_files().items():
        sources.append(tmp_path / name)
        sources[-1].write_bytes(content)
    list(smollm.write_gguf(tmp_path / "my model.gguf", *sources))
    return tmp_path / "my model.gguf"


def choose_model(client, spec_key, path=""):
    """Submit `spec_key`, wait until the model loads or fails, and return the final page."""
    assert client.post(SETUP_URL, {"setup_method": "embedded", "offer": spec_key, "path": path}).status_code == 302
    wait_until(lambda: client.get(f"{SETUP_URL}progress/").status_code == 302, 90)
    return client.get(f"{SETUP_URL}progress/", follow=True)


def fetch_models_status(provider, key=None):
    headers = {"Authorization": f"Bearer {key or provider.load_model('').api_key}"}
    with suppress(httpx.TransportError):
        return httpx.get(f"{provider.base_url}/models", headers=headers, trust_env=False, verify=False).status_code


def list_model_processes(parent=None):
    processes = []
    for child in psutil.Process(parent).children():
        with suppress(psutil.Error):
            processes += [child] * ("tooladmin.setup.model_process" in child.cmdline())
    return processes


def has_exited(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_conversion_interleaves_only_rotary_rows(gguf_file):
    converted = {
        tensor.name: gguf.dequantize(tensor.data, tensor.tensor_type) for tensor in gguf.GGUFReader(gguf_file).tensors
    }
    source = {name.split(".")[-2]: tensor.astype(np.float32) for name, tensor in build_tiny_weights().items()}
    assert np.allclose(converted["blk.0.attn_v.weight"], source["v_proj"], atol=0.02)
    assert np.allclose(converted["blk.0.attn_k.weight"][[0, 1, 2, 33]], source["k_proj"][[0, 16, 1, 48]], atol=0.02)


def test_downloaded_model_requires_key_restarts_after_crash_and_stops_on_retirement(admin_session, hub):
    assert "What time is it in Tokyo?" in choose_model(admin_session, "smollm2").text
    provider = Provider.objects.get()
    assert provider.profiles.get().context_tokens == 2048
    assert (fetch_models_status(provider), fetch_models_status(provider, "wrong")) == (200, 401)
    [child] = list_model_processes()
    assert {connection.laddr.ip for connection in child.net_connections()} == {"127.0.0.1"}
    assert provider.load_model("").api_key not in " ".join(child.cmdline())

    child.kill()
    wait_until(lambda: has_exited(child))
    wait_until(lambda: fetch_models_status(provider) == 200)

    admin_session.post(f"/dashboard/providers/{provider.pk}/retire/")
    assert list_model_processes() == [] and not EmbeddedModel.objects.exists()
    assert Assistant.objects.get().retired_at


def test_candidate_replaces_current_model_only_after_loading(admin_session, admin, hub, gguf_file):
    choose_model(admin_session, "file", f'"{gguf_file}"')
    provider, first_assistant = Provider.objects.get(), Assistant.objects.get()
    custom_assistant = persistence.save_instance(
        AssistantSerializer, admin, {"name": "Own", "provider": provider.pk, "model": "my model"}
    )
    truncated_file = gguf_file.with_name("broken.gguf")
    truncated_file.write_bytes(gguf_file.read_bytes()[:-1000])
    page = choose_model(admin_session, "file", truncated_file).text
    assert "corrupted or incomplete" in page and f'value="{truncated_file}"' in page
    assert fetch_models_status(provider) == 200

    hub.files[model_catalog.QWEN.files[0]] = gguf_file.read_bytes()
    choose_model(admin_session, "qwen3")
    assert len(list_model_processes()) == 1 and fetch_models_status(Provider.objects.get()) == 200
    assert Assistant.objects.get(pk=custom_assistant.pk).published.model == "Qwen3-4B-Q4_K_M"
    assert Assistant.objects.get(pk=first_assistant.pk).retired_at


def test_model_uses_another_port_when_its_port_is_in_use(admin_session, gguf_file):
    choose_model(admin_session, "file", gguf_file)
    manager.stop()
    with socket.create_server(("127.0.0.1", EmbeddedModel.objects.get().port)):
        manager.resume_model()
        wait_until(lambda: manager.current.progress.stage == "ready")
        assert fetch_models_status(Provider.objects.get()) == 200


def test_failed_download_reports_its_cause_and_allows_retry(admin_session, hub):
    page = choose_model(admin_session, "qwen3").text
    assert "refused the download with status 403" in page and 'value="smollm2"' in page
    hub.reported_sizes["model.safetensors"] = 2**60
    assert "is free." in choose_model(admin_session, "smollm2").text
    assert hub.downloads == [] and not Provider.objects.exists()


def test_download_reports_progress_and_cancel_deletes_partial_files(admin_session, hub, tmp_path):
    hub.unblocked.clear()
    form = {"setup_method": "embedded", "offer": "smollm2"}
    admin_session.post(SETUP_URL, form)
    wait_until(lambda: "model.safetensors" in hub.downloads)
    sizes = [len(content) for content in hub.files.values()]
    wait_until(
        lambda: f'value="{sum(sizes[:2])}" max="{sum(sizes)}"' in admin_session.get(f"{SETUP_URL}progress/").text
    )
    assert "Another model is being prepared" in admin_session.post(SETUP_URL, form).text
    assert list(tmp_path.rglob("*.incomplete"))
    admin_session.post(f"{SETUP_URL}cancel/")
    assert list_model_processes() == [] and not list(tmp_path.rglob("*.incomplete"))


@pytest.mark.parametrize(
    ("path", "expected_error"),
    [("", "no such file"), ("/", "no such file"), (__file__, "not a GGUF"), ("x" * 999, "be read")],
)
def test_invalid_gguf_path_is_reported(admin_session, path, expected_error):
    assert (
        expected_error
        in admin_session.post(SETUP_URL, {"setup_method": "embedded", "offer": "file", "path": path}).text
    )


def test_unavailable_reason_is_shown(admin_session, settings, monkeypatch):
    monkeypatch.setattr(model_catalog, "REQUIRED_LIBRARIES", ["not_installed"])
    assert "toolchat[local]" in admin_session.get(SETUP_URL).text
    settings.TOOLCHAT_CLUSTER = True
    assert "several machines" in admin_session.post(SETUP_URL, {"setup_method": "embedded", "offer": "qwen3"}).text
    assert manager.candidate is None


def test_model_process_serves_runs_and_restarts_with_the_server(tmp_path, gguf_file):
    with Node(tmp_path / "data", TOOLCHAT_ADMIN_PASSWORD="correct horse 9") as node:
        api = ApiClient(node)
        with httpx.Client(base_url=node.url, trust_env=False) as browser:
            for path, fields in (
                ("/accounts/login/", {"login": "admin", "password": "correct horse 9"}),
                (SETUP_URL, {"setup_method": "embedded", "offer": "file", "path": str(gguf_file)}),
            ):
                browser.get(path)
                assert browser.post(
                    path, data=fields, headers={"X-CSRFToken": browser.cookies["csrftoken"]}
                ).is_redirect
            [assistant] = wait_until(lambda: api.get("assistants/")["results"], 90)
        [child] = list_model_processes(node.process.pid)
        assert not any("llama" in mapping.path for mapping in psutil.Process(node.process.pid).memory_maps())

        node.restart()
        assert has_exited(child)
        wait_until(lambda: api.http.get(f"providers/{assistant['provider']}/models/").is_success, 90)
        plain_assistant = api.post(
            "assistants/", name="Plain", provider=assistant["provider"], model="x", max_output_tokens=4
        )
        run = api.wait_for_run(api.send(api.create_conversation(plain_assistant["id"])))
        assert run["status"] == "completed" and run["usage"]["output_tokens"] > 0
