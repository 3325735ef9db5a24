from dataclasses import fields
from pathlib import Path

from chat.core.limits import Limits


def test_every_limit_is_in_the_manual():
    manual = (Path(__file__).parents[3] / "docs" / "deploying.md").read_text()
    assert [field.name for field in fields(Limits) if f"`TOOLCHAT_MAX_{field.name.upper()}`" not in manual] == []
