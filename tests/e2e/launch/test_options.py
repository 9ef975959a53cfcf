"""Options and config fields, and how they combine."""

import pytest
from harness import OUTPUTS, SKILLS, UPLOADS, WORKSPACE


def variables(stockade, *args, **options):
    entries = stockade.run(*args, "env", "-0", **options).ok().split("\0")[:-1]
    found = dict(entry.split("=", 1) for entry in entries)
    assert len(found) == len(entries)
    return found


def test_the_four_folders(stockade):
    stockade.file("u/file", "upload\n")
    stockade.file("s/file", "skill\n")
    args = ("--workspace", "new/w", "--uploads=u", "--outputs", "new/o", "--skills", "s")
    stockade.sh(f"cp {UPLOADS}/file .; cp {SKILLS}/file {OUTPUTS}", *args).ok()
    assert (stockade.dir / "new/w/file").read_text() == "upload\n"
    assert (stockade.dir / "new/o/file").read_text() == "skill\n"


def test_data_makes_its_folders(stockade):
    stockade.run("--data", "a/b", "true").ok()
    names = {path.name for path in (stockade.dir / "a/b").iterdir()}
    assert names == {"workspace", "uploads", "outputs"}


def test_ro_and_rw_keep_the_path(stockade):
    closed, opened = stockade.folder("closed"), stockade.folder("open")
    code = f"print(attempt(open, '{closed}/f', 'w'), attempt(open, '{opened}/f', 'w'))"
    assert stockade.python(code, "--ro", "closed", "--rw", "./open/").ok() == "EROFS ok\n"
    assert (opened / "f").exists()


def test_a_folders_place_and_access_can_be_changed(stockade):
    stockade.folder("w")
    config = 'workspace { src: "w" dst: "/work" access: READ_ONLY }'
    code = "print(os.getcwd(), attempt(open, 'f', 'w'))"
    assert stockade.python(code, "--set", config).ok() == "/work EROFS\n"


def test_an_optional_mount_may_be_missing(stockade):
    stockade.sh("test ! -e /x", "--set", 'mount { src: "no" dst: "/x" optional: true }').ok()


def test_host_paths_in_a_config(stockade):
    stockade.file("configs/near/file", "relative ")
    stockade.file("home/skills/file", "home ")
    stockade.file("configs/threads/t 1/file", "variable")
    config = 'uploads { src: "near" } skills { src: "~/skills" } workspace { src: "threads/{id}" }'
    args = ("-c", stockade.file("configs/a.txtpb", config), "--var", "id=t 1")
    output = stockade.run(*args, "cat", f"{UPLOADS}/file", f"{SKILLS}/file", "file").ok()
    assert output == "relative home variable"


def test_each_value_of_a_variable_gets_one_folder_of_its_own(stockade):
    values = ["..", ".", "a/b", "a%2Fb", "../up", "/abs", "~", "{id}"]
    config = ("--set", 'workspace { src: "threads/{id}/w" }')
    for value in values:
        stockade.run(*config, "--var", f"id={value}", "touch", "file").ok()
    assert len(list(stockade.dir.glob("threads/*/w/file"))) == len(values)
    stockade.run(*config, "--var", "id=", "true").fails("{id}", "empty")


def test_configs_merge_in_order(stockade):
    first = stockade.file("1.txtpb", 'hostname: "one" cwd: "/usr" env { key: "A" value: "1" }')
    second = stockade.file("2.txtpb", '\ufeffhostname: "two"\r\nenv { key: "B" value: "2" }\r\n')
    script, third = "echo $(uname -n) $PWD $A$B", ("--set", 'hostname: "three"')
    assert stockade.sh(script, "-c", first, "--config", second).ok() == "two /usr 12\n"
    assert stockade.sh(script, "-c", first, *third).ok() == "three /usr 1\n"
    assert stockade.sh(script, *third, "-c", first).ok() == "one /usr 1\n"


def test_options_win_over_files_wherever_they_stand(stockade):
    config = stockade.file("a.txtpb", 'cwd: "/usr" env { key: "A" value: "file" }')
    args = ("--cwd", "/etc", "-e", "A=option", "-c", config)
    assert stockade.sh("echo $PWD $A", *args).ok() == "/etc option\n"


def test_a_config_from_a_pipe(stockade):
    via = ["bash", "-c", """exec "$@" 5< <(echo 'hostname: "piped"')""", "bash"]
    assert stockade.run("-c", "/dev/fd/5", "uname", "-n", via=via).ok() == "piped\n"


def test_the_command_line_replaces_the_configs_command(stockade):
    config = ("--set", 'command: ["echo", "from config"]')
    assert stockade.run(*config).ok() == "from config\n"
    assert stockade.run(*config, "echo", "given").ok() == "given\n"


def test_without_any_command_a_shell_reads_stdin(stockade):
    assert stockade.run(input="echo $((6 * 7))").ok() == "42\n"


def test_the_commands_words_stay_as_they_are(stockade):
    words = ["--json", "", "a b", "$HOME", "{name}", "~", "--", "\udcff", "x" * 100_000]
    assert stockade.run("printf", r"%s\n", *words).ok().splitlines() == words


def test_a_relative_cwd_starts_at_the_workspace(stockade):
    stockade.folder("w/sub")
    assert stockade.run("-w", "w", "--cwd", "sub", "pwd").ok() == f"{WORKSPACE}/sub\n"


def test_variables(stockade):
    args = ("-e", "A=x=y\n", "--env", "B", "-e", "EMPTY=", "-e", "UNSET", "-e", "HOME=/tmp")
    args += ("--set", 'pass_env: ["C", "D", "UNSET"] env { key: "D" value: "config" }')
    found = variables(stockade, *args, env={"B": "b", "C": "c", "D": "d"})
    expected = {"A": "x=y\n", "B": "b", "C": "c", "D": "config", "EMPTY": "", "HOME": "/tmp"}
    assert {key: found.get(key) for key in expected} == expected
    assert "UNSET" not in found


def test_an_env_file(stockade):
    path = stockade.file("env", "\ufeff# a note\r\nA=1\r\n\r\nB=two words=$A#\r\nC=no newline")
    found = variables(stockade, "--env-file", path)
    assert [found.get(key) for key in "ABC"] == ["1", "two words=$A#", "no newline"]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", " \t\n", "  # a note\n"])
def test_an_env_files_line_ends_are_no_part_of_a_value(stockade, ending):
    lines = ["A=one two", 'B="x # y "', "C='it's'", "D=", "E=#fff", "F", ""]
    path = stockade.file("env", ending.join(lines))
    found = stockade.run("--env-file", path, "printenv", *"ABCDEF", env={"F": "mine"}).ok()
    assert found == "one two\nx # y \nit's\n\n#fff\nmine\n"


def test_an_env_file_with_an_open_quote_is_refused(stockade):
    path = stockade.file("env", 'A=1\r\nKEY="secret\r\nsecret"\r\n')
    assert "secret" not in stockade.run("--env-file", path, "true").fails(f"{path}:2", "quote")


def test_stage_does_not_go_with_workspace(stockade):
    folders = "--stage", stockade.folder("a"), "-w", stockade.folder("b")
    stockade.run(*folders, "true").fails("--stage", "--workspace")


def test_a_jail_that_will_drop_staged_changes_says_so(stockade):
    def warnings(*args):
        report = stockade(
            *args[:2], "--json", "--stage", stockade.folder("project"), *args[2:]
        ).json()
        assert report["error"] is None
        return [text for text in report["warnings"] if "are staged" in text]

    [once] = warnings("run", "--merge-output", "true")
    [ephemeral] = warnings("start", "a", "--set", "lifecycle { ephemeral: true }")
    assert "`run` drops them" in once
    assert "dropped when this jail stops" in ephemeral
    assert warnings("start", "b") == []
    assert ephemeral in stockade("mcp", "--stage", "project").stderr
