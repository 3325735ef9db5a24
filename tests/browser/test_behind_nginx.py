"""deploy/nginx.conf in a real nginx with HTTPS, changed only in its ports and paths."""

import subprocess
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect

from tests.browser.chat.support import send_message, wait_for_answers
from tests.conftest import PASSWORD
from tests.support.process import ApiClient, Node
from tests.support.provider import BlockedReply, MockReply
from tests.support.servers import is_listening
from tests.support.subprocesses import find_free_port, find_program, wait_until

SITE_CONFIG_PATH = Path(__file__).parents[2] / "deploy" / "nginx.conf"
TEMP_PATH_KINDS = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


def write_config(directory, node, port, plain_port):
    openssl_arguments = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout privkey.pem -out fullchain.pem"
    subprocess.run(
        [find_program("openssl"), *openssl_arguments.split()], cwd=directory, check=True, capture_output=True
    )
    site_config = SITE_CONFIG_PATH.read_text()
    for original, replacement in {
        "127.0.0.1:8000": f"127.0.0.1:{node.port}",
        "listen 80;": f"listen 127.0.0.1:{plain_port};",
        "listen 443": f"listen 127.0.0.1:{port}",
        "/etc/ssl/toolchat": str(directory),
    }.items():
        assert original in site_config
        site_config = site_config.replace(original, replacement)
    paths = "".join(f"{kind}_temp_path {directory / kind};" for kind in TEMP_PATH_KINDS)
    process_config = f"daemon off; master_process off; pid {directory}/pid; events {{}}"
    main_config = f"{process_config} http {{ access_log off; {paths}\n{site_config}}}"
    (directory / "nginx.conf").write_text(main_config)
    return directory / "nginx.conf"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    nginx, directory = find_program("nginx", extra_directories=["/usr/sbin"]), tmp_path_factory.mktemp("nginx")
    port, plain_port = find_free_port(), find_free_port()
    url = f"https://127.0.0.1:{port}"
    with Node(directory / "data", TOOLCHAT_PUBLIC_URL=url, TOOLCHAT_ADMIN_PASSWORD=PASSWORD) as node:
        command = [nginx, "-e", "stderr", "-c", write_config(directory, node, port, plain_port)]
        with subprocess.Popen(command) as process:
            try:
                wait_until(lambda: is_listening(port))
                yield SimpleNamespace(
                    url=url, plain_url=f"http://127.0.0.1:{plain_port}", node=node, create_token=node.create_token
                )
            finally:
                process.kill()


def create_client(site, address="127.0.0.1", **options):
    transport = httpx.HTTPTransport(verify=False, local_address=address)
    return httpx.Client(base_url=site.url, transport=transport, trust_env=False, timeout=60, **options)


def test_login_and_a_streamed_answer(site, browser, model_server):
    script = model_server.create_script(
        blocked_reply := BlockedReply(MockReply("ALPHA OMEGA", chunk_size=6), after="ALPHA")
    )
    ApiClient(site).add_assistant(script.base_url)
    with browser.new_context(ignore_https_errors=True) as context:
        page = context.new_page()
        page.goto(site.url)
        page.fill("[name=login]", "admin")
        page.fill("[name=password]", PASSWORD)
        page.press("[name=password]", "Enter")
        send_message(page, "Hello")
        expect(page.locator(".reply > .prose")).to_have_text("ALPHA", timeout=30_000)
        blocked_reply.release()
        expect(page.locator(".reply > .prose")).to_have_text("ALPHA OMEGA", timeout=30_000)
        wait_for_answers(page)
        secure_cookies = {cookie["name"] for cookie in context.cookies() if cookie["secure"]}
    assert secure_cookies >= {"sessionid", "csrftoken"}


def test_large_upload_is_accepted(site):
    content = b"A line of text.\n" * 2**18
    response = ApiClient(site).http.post("attachments/", files={"file": ("large.txt", content)})
    assert (response.status_code, response.json().get("size")) == (201, len(content))


def test_plain_http_redirects_to_https(site):
    with create_client(site) as client:
        assert client.get(f"{site.plain_url}/c/1/").headers["Location"] == "https://127.0.0.1/c/1/"
        assert "max-age" in client.get("/accounts/login/").headers["Strict-Transport-Security"]


def test_throttling_ignores_a_spoofed_forwarded_address(site):
    def is_throttled(address, index):
        spoofed_headers = {"Origin": site.url, "X-Forwarded-For": f"192.0.2.{index}"}
        with create_client(site, address, headers=spoofed_headers) as client:
            client.get("/accounts/login/")
            form = {"login": f"user{index}", "password": "wrong", "csrfmiddlewaretoken": client.cookies["csrftoken"]}
            return "Too many" in client.post("/accounts/login/", data=form).text

    assert [is_throttled("127.0.0.2", index) for index in range(11)] == [False] * 10 + [True]
    assert not is_throttled("127.0.0.3", 11)


def test_djangos_deployment_checks_are_clean(site):
    result = site.node.run_command("check", "--deploy", "--fail-level", "WARNING")
    assert result.returncode == 0, result.stderr
