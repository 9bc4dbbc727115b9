"""Choosing the port, where Kubernetes injects variables."""

import pytest
from typer import BadParameter

from pet_cli.commands.serve import chosen_port


@pytest.mark.parametrize(
    ("variable", "option", "port"),
    [("tcp://10.0.0.7:80", None, None), ("", None, None), ("0", None, 0), ("81", 82, 82)],
)
def test_a_service_link_is_not_a_port(variable, option, port, monkeypatch):
    monkeypatch.setenv("PET_PORT", variable)
    assert chosen_port(option) == port


@pytest.mark.parametrize("variable", ["http", "65536", "-1"])
def test_a_mistaken_port_is_refused(variable, monkeypatch):
    monkeypatch.setenv("PET_PORT", variable)
    with pytest.raises(BadParameter, match="0 to 65535"):
        chosen_port(None)
