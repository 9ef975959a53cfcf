"""What a jail gets from its image: files, variables, user, working folder and command."""

import socket

import pytest
from harness import WORKSPACE
from image_store import Images, output
from images import busybox, file, folder, layout
from named import Jail
from test_mcp import Server

ordinary = pytest.mark.only("ordinary")


def image(stockade, *entries, **config):
    return "--image", Images(stockade).make("1", *entries, **config).reference


@pytest.mark.callers
def test_a_run_can_write_anywhere_and_leaves_the_image_as_it_was(stockade):
    options = image(stockade, file("etc/motd", "hello\n"))
    script = "id -u; cat /etc/motd; ls /new 2>/dev/null || :; echo x >/etc/motd; mkdir -p /new/a"
    assert [output(stockade.sh(script, *options)) for _ in range(2)] == ["0\nhello\n"] * 2


@pytest.mark.callers
def test_a_named_jail_keeps_its_system_layer_to_itself(stockade):
    options = image(stockade, file("etc/motd", "hello\n"), folder("opt"))
    jail = Jail(stockade)
    output(jail("start", *options))
    output(jail.sh("echo changed >/etc/motd; rmdir /opt; echo x >~/kept"))
    jail("stop").ok()
    script = "cat /etc/motd /root/kept; test ! -e /opt; pwd"
    assert output(jail.sh(script)).split() == ["changed", "x", WORKSPACE]
    assert output(stockade.sh("cat /etc/motd", *options)) == "hello\n"
    jail("diff").fails("staged")
    jail("apply").fails("staged")


@ordinary
def test_env_applies_below_the_configs_and_the_commands(stockade):
    options = image(stockade, Env=["PATH=/bin:/opt", "A=image", "B=image", "C=image", "odd"])
    options += ("--set", 'env { key: "B" value: "config" }', "-e", "C=command")
    got = output(stockade.sh("echo $PATH $A $B $C $HOME $USER ${odd-unset}", *options))
    assert got == "/bin:/opt image config command /root root unset\n"


@pytest.mark.callers
def test_user_and_accounts_apply(stockade):
    options = image(stockade, User="app", WorkingDir="/srv/new")
    script = "id -un; id -g; echo $HOME; touch ~/a here /var/tmp/b; tail -n1 /etc/passwd"
    assert output(stockade.sh(script, *options)).split() == [
        *("app", "1000", "/home/app"),
        "nobody:x:65534:65534:nobody:/nonexistent:/bin/false",
    ]
    assert output(stockade.sh("id -un", *options, "--set", 'user: "root"')) == "root\n"
    assert output(stockade.sh("id -u; id -g", *options, "--set", 'user: "7:50"')) == "7\n50\n"
    stockade.sh(":", *options, "--set", 'user: "ghost"').fails("ghost")


@pytest.mark.callers
def test_an_unprivileged_jail_owns_the_image_with_one_id(stockade):
    options = (*image(stockade), "--set", "unprivileged: true")
    script = "echo x >/etc/new; stat -c %u /home/app; chown 5 /etc/new 2>/dev/null || echo refused"
    assert stockade.sh(script, *options).ok() == "0\nrefused\n"


@ordinary
def test_workdir_gives_way_to_a_workspace_and_to_cwd(stockade):
    options = image(stockade, WorkingDir="/srv/app", Cmd=["pwd"])
    workspace = ("-w", stockade.folder("project"))
    assert output(stockade.sh("pwd", *options)) == "/srv/app\n"
    assert output(stockade.sh("pwd", *options, *workspace)) == f"{WORKSPACE}\n"
    assert output(stockade.run(*options, *workspace)) == "/srv/app\n"
    assert output(stockade.run(*options, "--cwd", "/etc")) == "/etc\n"
    assert output(stockade.run(*options, "--set", 'cwd: "/tmp"')) == "/tmp\n"
    assert output(stockade.run(*options, "--cwd", "..")) == "/srv\n"
    # A rule and a file tool must mean the same file by a relative path.
    rule = ("--set", 'permission { effect: DENY path: "secret" }')
    assert output(stockade.sh("pwd", *options, *rule)) == f"{WORKSPACE}\n"


@ordinary
def test_entrypoint_and_cmd_run_only_without_a_command(stockade):
    options = image(stockade, Entrypoint=["echo", "entry"], Cmd=["a b"])
    assert output(stockade.run(*options)) == "entry a b\n"
    assert output(stockade.run(*options, "--", "echo", "mine")) == "mine\n"
    assert output(stockade.run(*options, "--set", 'command: ["echo", "config"]')) == "config\n"
    jail = Jail(stockade)
    output(jail("start", *options))
    jail.wait_for_log("entry a b\n")


@ordinary
def test_without_any_command_a_shell_reads_stdin_past_the_pull(stockade):
    assert output(stockade.run(*image(stockade, Cmd=None), input="echo hello")) == "hello\n"


@ordinary
def test_a_named_jail_starts_even_if_the_images_command_cannot(stockade):
    jail = Jail(stockade)
    output(jail("start", *image(stockade, Cmd=["/missing"])))
    assert output(jail.sh("cat /version")) == "1"


@ordinary
def test_an_image_may_be_one_program(stockade):
    program = next(entry for entry in busybox() if entry[0].name == "bin/busybox")
    only = layout(stockade.dir / "layout", [[program]], {"Cmd": ["/bin/busybox", "id", "-u"]})
    assert output(stockade.run("--image", only.reference)) == "0\n"
    output(Jail(stockade)("start", "--image", only.reference))
    assert stockade("file", "read", "box", "/etc/hostname").ok() == "stockade\n"


@ordinary
def test_contradictions_and_bad_images_are_refused(stockade):
    options = image(stockade)
    stockade.run(*options, "--rootfs", stockade.dir).fails("image and rootfs")
    stockade.run("--plain-http").fails("image_plain_http")
    stockade.run("--image", "").fails("empty")
    stockade.run("--image", "oci:nowhere").fails(stockade.dir / "nowhere")
    stockade.run("--image", "sha256:" + "0" * 64).fails("not stored")
    stockade.run(*image(stockade, Env="A=1")).fails("Env", "list of strings")
    Jail(stockade)("start", "--image", "oci:nowhere").fails("nowhere")
    assert stockade("list", "--names").ok() == ""


@ordinary
def test_a_path_in_a_config_starts_at_its_folder(stockade):
    image(stockade)
    config = stockade.file("configs/a.txtpb", 'image: "oci:../layout:latest"')
    assert output(stockade.sh("cat /version", "-c", config, cwd="/")) == "1"


@ordinary
def test_check_shows_the_image_and_never_pulls(stockade):
    images = Images(stockade)
    made = images.make("1", User="app", WorkingDir="/srv", Cmd=["serve"])
    check = ("check", "--image", made.reference)
    assert stockade(*check, "--json").json()["image"] == {
        "reference": made.reference,
        "digest": None,
    }
    assert "not stored" in stockade(*check).ok()
    assert not images.folder.exists()
    images.pull(made)
    plan = stockade(*check, "--json").json()
    assert (plan["image"]["digest"], plan["uid"]) == (made.digest, 1000)
    assert (plan["cwd"], plan["command"]) == ("/srv", ["serve"])
    assert f"image     {made.reference}, {made.digest}\n" in stockade(*check).ok()
    assert stockade("check", "--json").json()["image"] is None


@ordinary
def test_mcp_serves_an_image(stockade):
    options = image(stockade, WorkingDir="/srv")
    for args in (options, ("box", *options)):
        server = Server(stockade, *args)
        server.call("write", path="note", content="hello")
        assert "1hello" in server.call("exec", command="cat /version /srv/note")
        output(server.process.finish())


@ordinary
def test_a_unit_gets_time_to_pull_and_outlives_the_images_shell(stockade):
    config = stockade.file("box.txtpb", f'image: "{image(stockade)[1]}"')
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0{stockade.marker}")
        manager.settimeout(60)
        unit = ("start", "--foreground", "--replace", f"--config={config}", "--", "box")
        server = stockade.spawn(*unit, env={"NOTIFY_SOCKET": f"@{stockade.marker}"})
        assert manager.recv(99).startswith(b"EXTEND_TIMEOUT_USEC=")
        assert manager.recv(99) == b"READY=1"
    jail = Jail(stockade)
    assert jail("attach", "1").status == 0
    assert output(jail.sh("cat /version")) == "1"
    assert jail.inspect()["pid"] == server.pid


@ordinary
def test_a_unit_fails_with_the_images_command(stockade):
    options = image(stockade, Cmd=["sh", "-c", "exit 3"])
    assert Jail(stockade)("start", "--foreground", *options).status == 3
