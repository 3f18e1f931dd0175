import json
from dataclasses import asdict

import msgspec
import pytest

from tests.support.cli import tune, tune_json
from tuner.cluster.profiles.detection import all_profiles, choose_profile, detect
from tuner.cluster.profiles.user_settings import load_settings
from tuner.common.errors import UserError
from tuner.store.profile import Profile

HOSTS = {
    "cedar": "cedar1 CEDAR5 cedar1.cedar.computecanada.ca cdr2614 cdr251.int.cedar.computecanada.ca",
    "beluga": "beluga3 beluga1.int.ets1.calculquebec.ca blg4101",
    "fir": "login1.int.fir.alliancecan.ca Login2.INT.Fir.AllianceCan.ca. fc10512 fb21804",
    "rorqual": "rorqual2 rg21701 rc32407.rorqual.calcul.quebec",
    "narval": "narval1.narval.calcul.quebec ng10104 nc11004",
    "nibi": "l4.nibi.sharcnet g3.nibi.sharcnet",
    "trillium": "trig-login01 trig0012 trig-login01.scinet.local",
    "daint": "daint-ln002 nid005432 daint-ln001.cscs.ch",
    "piz-daint": "daint101 daint105.cscs.ch",
    "local": "cedarwood-pc login1 g3 l1 mycedar1 cedar1.cs.example.edu fir firefly2 rc1.example.org",
}


@pytest.mark.parametrize("site", HOSTS)
def test_full_host_names_identify_a_site(site, only_commands):
    only_commands(sbatch="")
    assert {host: detect(host)[0].name for host in HOSTS[site].split()} == dict.fromkeys(
        HOSTS[site].split(), site
    )


@pytest.mark.parametrize(
    ("variable", "value", "host", "site"),
    [
        ("CC_CLUSTER", "Fir", "login1", "fir"),
        ("CC_CLUSTER", "nibi", "narval1", "nibi"),
        ("CC_CLUSTER", "computecanada", "login1", "local"),
        ("CLUSTER_NAME", "daint", "login1", "daint"),
        ("CLUSTER_NAME", "eiger", "nid001234", "local"),
    ],
)
def test_the_sites_variable_comes_first(variable, value, host, site, monkeypatch, only_commands):
    only_commands(sbatch="")
    monkeypatch.setenv(variable, value)
    assert detect(host)[0].name == site


def test_without_sbatch_it_is_a_workstation(only_commands):
    only_commands()
    assert choose_profile(None).name == "workstation"


def test_clusters_says_which_and_why():
    rows = tune_json("clusters", "--hostname", "narval2")
    assert {row["name"] for row in rows} == {*HOSTS, "workstation"}
    assert [(row["name"], row["why"]) for row in rows if row["detected"]] == [
        ("narval", "the host name is narval2")
    ]
    text = tune("clusters", env={"CC_CLUSTER": "fir"}).stdout
    assert "fir is chosen, because CC_CLUSTER is fir" in text
    assert max(map(len, text.splitlines())) <= 80


def test_profiles_survive_freezing():
    for profile in all_profiles():
        assert msgspec.convert(json.loads(json.dumps(asdict(profile))), Profile) == profile


def test_a_file_of_the_same_name_changes_only_what_it_names(own_profile):
    own_profile("fir", default_time="3h", env={"A": 1})
    fir = detect("fc10101")[0]
    assert (fir.name, fir.default_time, fir.env, fir.cpus_per_gpu) == ("fir", 10800, {"A": "1"}, 12)


def test_an_extended_profile_is_not_mistaken_for_its_parent(own_profile):
    own_profile("mine", extends="fir", hosts=r"lab\d+\.example\.org")
    assert detect("fc10101")[0].name == "fir"
    assert detect("lab3.example.org")[0].memory_per_gpu == 280 * 1024


def test_an_empty_host_pattern_is_accepted(own_profile):
    own_profile(extends="local", hosts=[""])
    assert choose_profile("lab").hosts == [""]


def test_hand_edited_profiles_read_like_clean_ones(own_profile):
    text = '{\r\n // ours\r\n "extends": "local", "cpus_per_gpu": "6", "modules": "apptainer", "mig": False,}'
    own_profile().write_text(text, encoding="utf-16")
    lab = choose_profile("LAB")
    assert (lab.cpus_per_gpu, lab.modules, lab.mig) == (6, ["apptainer"], False)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"partiton": "a"}, "did you mean partition"),
        ({"extends": "narvel"}, "did you mean narval"),
        ({"cpus_per_gpu": 2.5}, "cpus_per_gpu: must be a whole number"),
        ({"max_array": 0}, "must be a whole number, at least 1"),
        ({"max_time": "soon"}, "max_time: 'soon' is not a length of time"),
        ({"hosts": ["("]}, "not a regular expression"),
        ({"gpus": []}, "list the counts"),
        ({"backend": "pbs"}, "slurm or workstation"),
        ({"gpu_types": {"a": {"modules": []}}}, "a GPU type can change only"),
        ({"extends": "fir", "gpu_types": {"a40": {}}}, "gpu_type h100 is not among"),
    ],
)
def test_mistakes_name_the_file(values, message, own_profile):
    own_profile(**values)
    with pytest.raises(UserError, match=f"lab.json.*{message}"):
        choose_profile("lab")


def test_a_circle_of_extends_is_refused(own_profile):
    own_profile("a", extends="b")
    own_profile("b", extends="a")
    with pytest.raises(UserError, match="extends itself"):
        choose_profile("a")


def test_project_settings_override_the_users(tmp_path, project, monkeypatch):
    monkeypatch.setenv("SCRATCH", "/scratch/me")
    (tmp_path / "config/tune").mkdir(parents=True)
    (tmp_path / "config/tune/settings.json").write_text(
        '{"account": "a", "data": "$SCRATCH/d", "image": "x"}'
    )
    (project / "tune.json").write_text('{"account": "b", "cluster": "nibi", "image": null}')
    settings = load_settings()
    assert (settings.account, settings.data, settings.image) == ("b", "/scratch/me/d", None)
    assert choose_profile(None).name == "nibi"
    (project / "tune.json").write_text('{"acount": "b"}')
    with pytest.raises(UserError, match="tune.json.*did you mean account"):
        load_settings()
