"""The manual's links lead somewhere, its YAML can be pasted, and it names every command and key."""

import re
from pathlib import Path

import pytest

from tff_health import cli
from tff_health.config import Config, load_config
from tff_health.config.deployment import NetworkSettings
from tff_health.config.loading import parse_yaml
from tff_health.config.settings import ModelSettings, Privacy
from tff_health.data.tables.schema import Feature, Schema

ROOT = Path(__file__).parents[1]
each_page = pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def words_in_code_font(name):
    return set(re.findall(r"[\w-]+", " ".join(re.findall(r"`([^`]+)`", prose(ROOT / "docs" / name)))))


@each_page
def test_each_link_leads_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


@each_page
def test_each_yaml_snippet_is_a_config_or_a_part_of_one(page):
    for snippet in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL):
        assert load_config({"extends": "table"} | parse_yaml(snippet, page.name)).methods


@pytest.mark.parametrize(
    ("keys", "name"),
    [
        (Config, "configs.md"),
        (Privacy, "configs.md"),
        (ModelSettings, "configs.md"),
        (NetworkSettings, "deployment.md"),
        (Schema, "tables.md"),
        (Feature, "tables.md"),
    ],
)
def test_each_key_is_on_its_page(keys, name):
    assert {field.alias or key for key, field in keys.model_fields.items()} <= words_in_code_font(name)


def test_each_command_is_listed():
    assert set(cli._commands()) <= words_in_code_font("configs.md")
