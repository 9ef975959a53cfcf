"""The installed completions, with Tab pressed in each real shell."""

import os
import pty
import select
import subprocess
import tty
from contextlib import suppress

import pytest

# What is typed after "stockade ", and the line after one Tab.
CASES = {
    "doc": "doctor",
    "--vers": "--version",
    "file gr": "file grep",
    "file grep web --ignore-c": "file grep web --ignore-case",
    "list --ignore-c": "list --ignore-c",
    "run --merge": "run --merge-output",
    "run --mem": "run --memory",
    "exec web --timeo": "exec web --timeout",
    "start web --foreg": "start web --foreground",
    "run -c age": "run -c agent.txtpb",
    "run --config=age": "run --config=agent.txtpb",
    "run --ro pro --ro age": "run --ro pro --ro agent.txtpb",
    "run -w pro": "run -w project/",
    "run --workspace=pro": "run --workspace=project/",
    "run --net fil": "run --net filtered",
    "run --timeout age": "run --timeout age",
    "run -e A=b:c only-a-pro": "run -e A=b:c only-a-program",
    "run -- only-a-pro": "run -- only-a-program",
    "run only-a-program --merge": "run only-a-program --merge",
    "exec we": "exec web",
    "exec --timeout 5s we": "exec --timeout 5s web",
    "exec web --det": "exec web --detach",
    "exec web -- only-a-pro": "exec web -- only-a-program",
    "exec web -- cat age": "exec web -- cat agent.txtpb",
    "file read we": "file read web",
    "stop web we": "stop web we",
    "stop tw": r"stop two\ words",
    "stop odd": r"stop odd\$\(touch\ expanded\)",
    "file read web notes --end-l": "file read web notes --end-line",
    "exec web -d cat age": "exec web -d cat agent.txtpb",
    "nsjail --really_q": "nsjail --really_quiet",
}
# What these become differs between the shells, but none may print an error.
AWKWARD = ["", "-", "nonsense ", "--nonsense ", "file ", "file --nonsense ", "stop -", "stop -- -"]
AWKWARD += [
    f"{verb} {rest}"
    for verb in ("run", "exec web", "start web")
    for rest in ("-", "-z", "--nonsense=", "-w -z", "-- -z", "-- --help ", "-- -z a", "'-z", "! (")
]

# Ctrl-T records the line and clears it. The file `errors` gets what the completion prints on
# stderr. bash draws its line there too, so only the completion's own stderr is redirected.
SETUPS = {
    "bash": r"""
        export XDG_DATA_DIRS=$PREFIX/share:/usr/share
        . /usr/share/bash-completion/bash_completion
        _completion_loader stockade
        read -r _ _ installed _ < <(complete -p stockade)
        watched() { "$installed" "$@" 2>>errors; }
        complete -F watched stockade
        bind -x '"\C-t": printf "%s\n" "$READLINE_LINE" >>lines; READLINE_LINE='
    """,
    "zsh": r"""
        exec 2>>errors
        unsetopt auto_list
        fpath=("$PREFIX/share/zsh/site-functions" $fpath)
        autoload compinit && compinit -u -D
        record() { print -r -- "$BUFFER" >>lines; BUFFER= }
        zle -N record && bindkey -e && bindkey '^T' record
    """,
    "fish": r"""
        set fish_complete_path $PREFIX/share/fish/vendor_completions.d
        set fish_autosuggestion_enabled 0
        bind \ct 'commandline >>lines; commandline ""'
    """,
}
SHELLS = {
    "bash": ["bash", "--noprofile", "--rcfile", "setup", "-i"],
    "zsh": ["zsh", "--no-globalrcs", "-i"],
    "fish": ["sh", "-c", "exec fish --no-config --init-command 'source setup' -i 2>>errors"],
}


@pytest.fixture
def env(prefix, tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/only-a-program").touch(0o755)
    for name in "agent.txtpb", "prose.txt", "lines", "errors":
        (tmp_path / name).touch()
    variables = {
        "PATH": f"{prefix}/bin:{tmp_path}/bin:/usr/bin:/bin",
        "PREFIX": str(prefix),
        "HOME": str(tmp_path),
        "STOCKADE_HOME": str(tmp_path / "state"),
        "TERM": "xterm",
        "LC_ALL": "C.UTF-8",
    }
    for name in "web", "two words", "odd$(touch expanded)":
        for verb in "start", "stop":
            subprocess.run(["stockade", verb, name], env=variables, check=True)
    return variables


def type_into(argv, keys, folder, env):
    """Returns what the shell showed."""
    ours, theirs = pty.openpty()
    tty.setraw(theirs)
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    shell = subprocess.Popen(["setsid", "--ctty", *argv], cwd=folder, env=env, **streams)
    os.close(theirs)
    shown = b""
    try:
        os.write(ours, keys.encode())
        with suppress(OSError):  # the shell has left
            while select.select([ours], [], [], 180)[0]:
                shown += os.read(ours, 65536)
    finally:
        shell.kill()
        shell.wait()
        os.close(ours)
    return shown.decode(errors="replace")


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes(shell, env, tmp_path):
    (tmp_path / (".zshrc" if shell == "zsh" else "setup")).write_text(SETUPS[shell])
    keys = "".join(f"stockade {typed}\t\x14" for typed in (*CASES, *AWKWARD))
    shown = type_into(SHELLS[shell], keys + "exit\n", tmp_path, env)
    lines = (tmp_path / "lines").read_text().splitlines()
    assert (tmp_path / "errors").read_text() == ""
    assert len(lines) == len(CASES) + len(AWKWARD), shown
    completed = [line.removeprefix("stockade ").rstrip("= ") for line in lines[: len(CASES)]]
    assert dict(zip(CASES, completed, strict=True)) == CASES
    assert not (tmp_path / "expanded").exists()
