"""The Russian catalogue matches the sources. When these fail, see docs/translating.md."""

import shutil
import subprocess
import sys
from gettext import GNUTranslations
from io import BytesIO
from pathlib import Path

from tests.support.subprocesses import find_program

ROOT = Path(__file__).parents[2]
CATALOGUE = Path("chat/project/locale/ru/LC_MESSAGES/django.po")


def run_command(*command, **options):
    result = subprocess.run(command, capture_output=True, **options)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout


def test_the_catalogue_has_exactly_the_strings_of_the_sources(tmp_path):
    msgcmp = find_program("msgcmp")
    for directory in "chat", "tooladmin", "templates":
        shutil.copytree(ROOT / directory, tmp_path / directory, ignore=shutil.ignore_patterns("__pycache__", "locale"))
    (tmp_path / "locale").mkdir()
    # Without settings, so that it writes to the copy.
    run_command(
        sys.executable, "-m", "django", "makemessages", "-l", "ru", cwd=tmp_path, env={"PATH": Path(msgcmp).parent}
    )
    extracted = tmp_path / "locale/ru/LC_MESSAGES/django.po"

    run_command(msgcmp, "--no-fuzzy-matching", ROOT / CATALOGUE, extracted)  # none is missing, blank or fuzzy
    run_command(
        msgcmp, "--no-fuzzy-matching", "--use-untranslated", "--use-fuzzy", extracted, ROOT / CATALOGUE
    )  # or unused
    assert "\n#~" not in (ROOT / CATALOGUE).read_text("utf-8")


def test_placeholders_match_and_the_compiled_catalogue_is_current():
    compiled = run_command(find_program("msgfmt"), "--check-format", "--output-file=-", ROOT / CATALOGUE)
    committed = (ROOT / CATALOGUE).with_suffix(".mo").read_bytes()
    assert GNUTranslations(BytesIO(compiled))._catalog == GNUTranslations(BytesIO(committed))._catalog


def test_api_errors_use_the_request_language(create_api_client, admin):
    response = create_api_client(admin).post("/api/groups/", {"name": ""}, headers={"Accept-Language": "ru"})
    assert response.json() == {"name": ["Это поле не может быть пустым."]}
