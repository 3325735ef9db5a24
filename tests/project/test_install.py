"""Toolchat as a user installs it: in a new virtual environment outside this checkout."""

import gettext
import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.support.process import ApiClient, Node
from tests.support.provider import MockCall, MockReply

pytestmark = pytest.mark.install

ROOT = Path(__file__).parents[2]
RUSSIAN_CATALOGUE = ROOT / "chat/project/locale/ru/LC_MESSAGES/django.mo"
MAX_INSTALL_BYTES = 200 * 10**6


def run_command(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-2000:]


def build_wheel(directory):
    """Build the wheel from the source distribution, as for a release."""
    run_command(sys.executable, "-m", "build", "--outdir", directory / "dist", ROOT, cwd=directory)
    return next(directory.glob("dist/*.whl"))


def create_git_repository(directory):
    """Commit the working tree, with its uncommitted changes, to a new repository. Return its pip URL."""
    repository = directory / "toolchat.git"
    git = ["git", f"--git-dir={repository}", f"--work-tree={ROOT}", "-c", "user.name=t", "-c", "user.email=t@t.test"]
    run_command("git", "init", "--bare", repository, cwd=directory)
    run_command(*git, "add", "--all", cwd=ROOT)
    run_command(*git, "commit", "--no-gpg-sign", "--message=Test", cwd=ROOT)
    return f"git+{repository.as_uri()}"


@pytest.fixture(scope="module", params=[build_wheel, create_git_repository])
def environment(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("install")
    run_command(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=directory)
    pip = [sys.executable, "-m", "pip", "--python", directory / "venv/bin/python"]
    run_command(*pip, "install", "--constraint", ROOT / "constraints.txt", request.param(directory), cwd=directory)
    return directory / "venv"


@pytest.fixture(scope="module")
def node(environment):
    with Node(environment.parent / "data", command=[environment / "bin/toolchat"], PYTHONPATH="") as node:
        yield node


@pytest.fixture
def http_client(node):
    with httpx.Client(base_url=node.url, follow_redirects=True, trust_env=False) as http_client:
        yield http_client


def test_setup_link_serves_pages_and_static_files(node, http_client):
    link = re.search(r"http\S+/setup/\S+", node.log.read_text())[0]
    http_client.get(link)
    form = {"username": "first", "password": "correct horse 9", "password_confirmation": "correct horse 9"}
    page = http_client.post(link, data=form, headers={"X-CSRFToken": http_client.cookies["csrftoken"]})
    assert "toolchat[local]" in page.text
    files = set(re.findall(r'"(/static/[^"#]+)', page.text + http_client.get("/").text))
    assert {".css", ".js", ".svg"} <= {Path(file).suffix for file in files}
    assert all(http_client.get(file).status_code == 200 for file in files)


def test_pages_are_translated_to_russian(http_client):
    with RUSSIAN_CATALOGUE.open("rb") as catalogue:
        translation = gettext.GNUTranslations(catalogue).gettext("Skip to content")
    assert translation != "Skip to content"
    assert translation in http_client.get("/", headers={"Accept-Language": "ru"}).text


def test_a_model_calls_a_tool(node, model_server):
    script = model_server.create_script(MockReply(calls=[MockCall("weather", {"city": "Lisbon"})]), MockReply("Sunny."))
    api = ApiClient(node)
    chat = api.create_conversation(api.add_assistant(script.base_url, [api.add_tool(script)]))
    assert api.wait_for_run(api.send(chat))["status"] == "completed"
    assert [call["status"] for call in api.get_calls(chat)] == ["ok"] and len(script.tool_requests) == 1
    assert api.get_messages(chat)[-1]["text"] == "Sunny."


def test_the_core_install_is_small(environment):
    size_bytes = sum(file.stat().st_size for file in environment.glob("lib/**/*") if file.is_file())
    print(f"{size_bytes / 10**6:.0f} MB")
    assert size_bytes < MAX_INSTALL_BYTES
