"""The commands, flags, config keys and Python names that the docs of release 0.1.0 show."""

import inspect
import json
import operator
import re
import shlex
from pathlib import Path

import pytest

import pragmax
from pragmax.configs.loader import load_stages
from pragmax.tools import cli, options
from pragmax.train.config import TrainConfig

SHOWN = json.loads(Path(__file__).with_name("0.1.0.json").read_text(encoding="utf-8"))


def recipes(config, keys):
    stages = load_stages(config, {"data.path": "somewhere", **keys})
    return [TrainConfig.from_settings(settings) for settings in stages.values()]


def test_every_command_is_still_understood():
    for command in SHOWN["commands"]:
        arguments = cli._parse(shlex.split(command))
        assert arguments.command == command.split()[0]
        if config := getattr(arguments, "config", None):
            assert recipes(config, options.overrides(arguments.overrides))


@pytest.mark.parametrize("command", SHOWN["flags"])
def test_every_flag_is_still_there(capsys, command):
    with pytest.raises(SystemExit):
        cli.main([*command.split(), "--help"])
    listed = re.findall(r"(?m)^  (--.*?)(?:  |$)", capsys.readouterr().out)
    assert set(SHOWN["flags"][command].split()) <= set(re.findall(r"--[\w-]+", " ".join(listed)))


def test_every_config_still_loads_with_its_keys():
    assert all(recipes(config, {}) for config in SHOWN["configs"].split())
    for config, keys in SHOWN["keys"].items():
        assert set(keys.split()) <= load_stages(config, {})[""].keys()


@pytest.mark.parametrize("name", SHOWN["functions"])
def test_every_function_takes_its_arguments_as_before(name):
    parameters = inspect.signature(operator.attrgetter(name)(pragmax)).parameters
    shown = SHOWN["functions"][name].split()
    by_place = [key for key, it in parameters.items() if it.kind is it.POSITIONAL_OR_KEYWORD]
    by_place = [key for key in by_place if key != "self"]
    assert set(shown) <= parameters.keys()
    assert shown[: len(by_place)] == by_place


def test_the_other_python_names_are_still_there():
    assert issubclass(pragmax.InputError, ValueError)
    assert {"labels", "scores"} <= set(dir(pragmax.Model))
    assert {"ids", "attention_mask"} <= pragmax.Tokens.__annotations__.keys()
