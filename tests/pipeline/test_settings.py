"""A setting is declared once, and every way of giving it follows."""

import dataclasses
import inspect

import pytest

import runsets
from runsets.cli.build import build as command
from runsets.pipeline.settings import SETTINGS
from runsets.store.manifest import Settings


@pytest.mark.parametrize("name", SETTINGS)
def test_a_setting_is_a_keyword_and_a_flag(name):
    assert name in inspect.signature(runsets.build).parameters
    (option,) = [parameter for parameter in command.params if parameter.name == name]
    assert SETTINGS[name].usage.split()[0] in option.opts


def test_every_setting_is_a_field_of_the_config():
    assert SETTINGS.keys() <= {field.name for field in dataclasses.fields(runsets.RunsetConfig)}


def test_every_inherited_setting_is_stored():
    inherited = {name for name, setting in SETTINGS.items() if setting.merge}
    assert inherited <= {field.name for field in dataclasses.fields(Settings)}
