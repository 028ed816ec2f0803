"""rocegate doctor."""

import json

import pytest

from support.commands import rocegate

IDLE = "net_null0,no-rx=1"


def test_doctor_takes_the_options_of_run_and_changes_nothing(policy, tmp_path):
    policy()
    (tmp_path / "run.toml").write_text(f'policy = "policy.toml"\nport = ["{IDLE}"]')
    before = set(tmp_path.iterdir())
    result = rocegate("doctor", "--config", tmp_path / "run.toml", "--state", tmp_path / "state",
                      "--json")
    assert (result.returncode, json.loads(result.stdout)["ready"]) == (0, True)
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize("options, cause", [
    (["--port", "ffff:ff:1f.7"], "there is no such PCI device"),
    (["--port", "mlx5_core.sf.99999"], "there is no such subfunction"),
    (["--port", IDLE, "--", "--lcores", "0@1000"], "the EAL arguments name CPU 1000")])
def test_doctor_and_run_give_the_same_cause(options, cause, policy):
    doctor, run = (rocegate(command, "--policy", policy(), *options)
                   for command in ("doctor", "run"))
    assert (doctor.returncode, run.returncode) == (1, 2)
    assert cause in doctor.stdout and "cure:" in doctor.stdout and cause in run.stderr


def test_doctor_warns_of_mtus_and_lists_devices_only_for_an_unknown_one(policy, namespace, wires):
    def doctor(*ports):
        with namespace.entered():
            return rocegate("doctor", "--policy", policy(), *(f"--port={each}" for each in ports))

    assert "has an MTU" not in doctor("left", "right").stdout
    namespace.ip("link set right mtu 1500")
    assert '"left" has an MTU of 9000 and port "right" only 1500' in doctor("left", "right").stdout
    assert "lspci" in doctor("left", "rihgt").stdout
    twice = doctor("a=left", "b=left")
    assert twice.returncode == 1 and "give it only once" in twice.stdout
    assert "lspci" not in twice.stdout
