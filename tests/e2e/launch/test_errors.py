"""Bad input gives status 125 and its cause, with nothing run and nothing created."""

import pytest

# The arguments, and a word that the message must have.
MISTAKES = [
    (("--timeuot", "1"), "--timeuot"),
    (("--timeout", "soon"), "soon"),
    (("--timeout", "-1"), "-1"),
    (("--max-output", "12 parsecs"), "parsecs"),
    (("--net", "wifi"), "wifi"),
    (("-e", "=value"), "name"),
    (("--var", "bare"), "bare"),
    (("-c", "absent.txtpb"), "absent.txtpb"),
    (("-c", "home"), "directory"),
    (("--env-file", "absent.env"), "absent.env"),
    (("--ro", "absent"), "absent"),
    (("--rw", "absent"), "absent"),
    (("--uploads", "absent"), "absent"),
    (("--skills", "absent"), "absent"),
    (("--ro", ""), "empty"),
    (("--set", 'skills { src: "{thread}" }'), "thread"),
    (("--set", 'mount { dst: "/x" }'), "src"),
    (("--set", 'mount { src: "/usr" dst: "relative" }'), "relative"),
    (("--set", 'mount { src: "/usr" dst: "/" }'), "dst"),
    (("--set", 'mount { src: "/usr" access: READONLY }'), "READ_ONLY"),
    (("--set", r'mount { src: "/usr\0/x" }'), "NUL"),
    (("--set", "tmpfs {}"), "dst"),
    (("--set", 'tmpfs { dst: "/x" size: "big" }'), "big"),
    (("--set", f'hostname: "{"x" * 65}"'), "hostname"),
    (("--set", r'hostname: "a\nb"'), "hostname"),
    (("--set", 'env { key: "A=B" }'), "A=B"),
    (("--set", "rlimits { open_files: -1 }"), "open_files"),
    (("--set", 'rlimits { file_size: "99999999999T" }'), "file_size"),
    (("--set", "limits {"), "never closed"),
]


@pytest.mark.parametrize(
    ("args", "word"), MISTAKES, ids=lambda x: " ".join(x)[:40] if isinstance(x, tuple) else ""
)
@pytest.mark.only("ordinary")
def test_a_mistake(stockade, args, word):
    stockade.run("-w", "new", *args, "echo", "ran").fails(word)
    stockade("check", "-w", "new", *args).fails()
    assert not (stockade.dir / "new").exists()


def test_an_option_without_its_value(stockade):
    stockade.run("--timeout").fails("--timeout")


def test_a_config_error_reads_like_a_compilers(stockade):
    stockade.file("a.txtpb", '# note\nlimits {\n  timout: "1s"\n}\n')
    first, *rest = stockade.run("-c", "a.txtpb", "true").fails("a.txtpb:3:3").splitlines()
    assert "timeout" in first
    assert rest[0].index("timout") == rest[1].index("^")


def test_a_bad_value_in_a_config_is_located(stockade):
    stockade.file("a.txtpb", 'hostname: "a"\nlimits { timeout: "soon" }\n')
    stockade.run("-c", "a.txtpb", "true").fails("a.txtpb:2:", "soon")


def test_a_missing_cwd_is_not_a_missing_command(stockade):
    message = stockade.run("--cwd", "/no/such", "sh").fails("/no/such", "working")
    assert message.count("\n") == 1


def test_a_workspace_that_is_a_file(stockade):
    stockade.run("-w", stockade.file("plain"), "true").fails("plain")


@pytest.mark.only("ordinary")
def test_a_source_that_the_caller_cannot_reach(stockade):
    stockade.folder("locked/inner").parent.chmod(0)
    stockade.run("--ro", "locked/inner", "true").fails("locked", "permission denied")


@pytest.mark.parametrize(
    ("text", "word"),
    [("#" * (1 << 20) + "\n", "MiB"), ('mount { src: "/usr" }\n' * 4097, "4096")],
    ids=["size", "mounts"],
)
def test_a_config_past_its_limits(stockade, text, word):
    stockade.run("-c", stockade.file("big.txtpb", text), "true").fails(word)


def test_an_endless_config(stockade):
    stockade.run("-c", "/dev/zero", "true").fails("/dev/zero")


def test_a_message_stays_on_one_line_and_holds_no_escape_codes(stockade):
    message = stockade.run("--ro", "a\nb\x1b[2J", "true").fails()
    assert message.count("\n") == 1
    assert "\x1b" not in message


def test_a_comment_cannot_swallow_a_file_with_cr_line_ends(stockade):
    path = stockade.file("old.txtpb", '# A note.\rlimits { timeout: "1s" }\r')
    stockade("check", "-c", path).fails(path, "CR")


def test_a_command_line_in_one_argument_gets_a_hint(stockade):
    stockade.run("ls -l").fails("sh -c", status=127)
