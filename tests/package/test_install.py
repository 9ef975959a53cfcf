"""What `cmake --install` leaves."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def output(*argv, **env):
    done = subprocess.run(argv, capture_output=True, text=True, check=False, env=os.environ | env)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def man(prefix, name):
    """The page as man shows it. A warning from groff fails the test."""
    command = ["man", "--warnings=w", "-M", prefix / "share/man", name]
    return " ".join(output(*command, MANWIDTH="80", LC_ALL="C.UTF-8").split())


def test_every_verb_has_a_page_with_every_word_of_its_help(prefix):
    program = prefix / "bin/stockade"
    verbs = re.findall(r"^  (\w+(?: \w+)?)  ", output(program, "--help"), re.MULTILINE)
    assert {"run", "file grep", "nsjail"} <= set(verbs)
    overview = man(prefix, "stockade")
    assert "124 it timed out" in overview
    for verb in verbs:
        name = f"stockade-{verb.replace(' ', '-')}"
        assert f"{name}(1)" in overview
        page = man(prefix, name)
        for line in output(program, *verb.split(), "--help").splitlines()[1:]:
            words = re.split(r"[\s/]+", line.replace("`", "")) if not line.endswith(":") else []
            assert [word for word in words if word not in page] == [], name


def test_the_config_page_has_every_field(prefix):
    page = man(prefix, "stockade.txtpb")
    fields = re.findall(r"(\w+) = \d+", (prefix / "share/stockade/stockade.proto").read_text())
    assert "idle_timeout" in fields
    assert [field for field in fields if f" {field} " not in page] == []
    assert r"\u00e9" in page


@pytest.mark.parametrize("folder", ["lib/systemd/system", "share/systemd/user"])
def test_a_unit_names_the_installed_program(build, prefix, folder):
    unit = prefix / folder / "stockade@.service"
    [program] = re.findall(r'^ExecStart="(.*)" start ', unit.read_text(), re.MULTILINE)
    assert program == str(prefix / "bin/stockade").replace("%", "%%")
    assert str(unit) in (build / "install_manifest_Unspecified.txt").read_text().splitlines()


def test_the_profile_names_the_installed_program(prefix):
    profile = (prefix / "share/stockade/apparmor/stockade").read_text()
    assert rf'profile stockade "{prefix.parent}/100% \[my\] tools/bin/stockade" flags' in profile


def test_destdir_stays_out_of_the_files(build, tmp_path):
    options = "--component", "Unspecified", "--prefix", "/opt/s"
    output("cmake", "--install", build, *options, DESTDIR=str(tmp_path))
    unit = (tmp_path / "opt/s/lib/systemd/system/stockade@.service").read_text()
    assert 'ExecStart="/opt/s/bin/stockade" start' in unit


def test_the_nsjail_link_is_outside_bin(prefix):
    assert (prefix / "libexec/stockade/nsjail").samefile(prefix / "bin/stockade")
    assert [path.name for path in (prefix / "bin").iterdir()] == ["stockade"]


def test_the_configs_are_valid_where_they_land(prefix, tmp_path):
    configs = sorted(prefix.glob("share/stockade/configs/*.txtpb"))
    assert [path.name for path in configs] == sorted(x.name for x in ROOT.glob("configs/*.txtpb"))
    for config in configs:
        output(prefix / "bin/stockade", "check", "-c", config, "-w", tmp_path)


def test_a_static_program_comes_with_its_notices(build, prefix):
    static = "STOCKADE_STATIC:BOOL=ON" in (build / "CMakeCache.txt").read_text()
    folder = prefix / "share/doc/stockade"
    assert (folder / "NOTICE").exists() == static
    assert (folder / "LICENSE").exists()
    if static:
        libraries = re.findall(r"^    ([\w-]+)  +[A-Z]", (folder / "NOTICE").read_text(), re.M)
        assert {"glibc", "libnl", "libcap-ng"} <= set(libraries)
        assert [x for x in libraries if not any((folder / "third-party" / x).iterdir())] == []
