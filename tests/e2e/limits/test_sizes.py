"""Sizes far above the usual give the right answer, and past a limit an error that names it.

What they cost is measured in tests/bench/bench_sizes.py.
"""

import pytest
from filtered import allow, denied
from named import Jail

pytestmark = pytest.mark.only("ordinary")

MANY = 10_000


def repeat(count, *form):
    """`count` times the words of `form`, with a number in place of each #."""
    return [word.replace("#", str(i)) for i in range(count) for word in form]


def config(stockade, count, item):
    return "-c", stockade.file("config", "\n".join(repeat(count, item)))


def variables(outcome):
    return [line for line in outcome.ok().splitlines() if line.startswith("V")]


def test_each_variable_has_its_first_place_and_its_last_value(stockade):
    caller = dict.fromkeys(repeat(MANY, "V#"), "caller")
    Jail(stockade).start(*config(stockade, MANY, 'pass_env: "V#"'))
    file = stockade.file("env", "".join(repeat(MANY // 2, "V#=file\n")))
    options = ("--env-file", file, *repeat(MANY // 4, "-e", "V#"), "-e", "V0=last", "-e", "V")
    expected = [
        f"V{i}={'file' if MANY // 4 <= i < MANY // 2 else 'caller'}" for i in range(1, MANY)
    ]
    assert variables(stockade("exec", "box", *options, "env", env=caller)) == ["V0=last", *expected]


def test_a_second_start_finds_the_one_variable_that_differs(stockade):
    options = config(stockade, MANY, 'env { key: "V#" value: "secret#" }')
    jail = Jail(stockade).start(*options).start(*options)
    options[1].write_text(options[1].read_text().replace('secret777"', 'other"'))
    message = jail("start", *options).fails('"V777"')
    assert "secret" not in message
    assert "more" not in message


def test_arguments(stockade):
    command = ("sh", "-c", 'echo $# "${50000}"', "sh", *repeat(50_000, "#"))
    assert stockade.run("--", *command).ok() == "50000 49999\n"


def test_the_later_host_entry_wins_and_keeps_its_place(stockade):
    options = (*repeat(MANY, "--add-host", "h#.test=192.0.2.1"), "--add-host", "h1.test=192.0.2.2")
    lines = stockade.run(*options, "--", "grep", "test", "/etc/hosts").ok().splitlines()
    assert (len(lines), lines[1]) == (MANY, "192.0.2.2 h1.test")


def test_network_rules(world):
    rules = repeat(2000, "--allow", "n#.test", "--deny", "n#.test:443", "--allow", "n7.test:443")
    hosts = repeat(2000, "--add-host", "n#.test=203.0.113.8")
    code = "assert where('n1999.test') == '203.0.113.8' and not where('n7.test', 443)"
    assert denied(world.python(code, *rules, *hosts, *allow("a.test"))) == [("n7.test", 443)]


def test_mounts_with_a_variable_a_symlink_and_a_rule_each(stockade):
    count = 300
    for i in range(count):
        stockade.file(f"data/{i}/secret", "secret")
        stockade.file(f"data/{i}/plain", "plain\n")
    stockade.link("link", "data")
    item = 'mount { src: "link/{v#}" dst: "/m/#" } permission { effect: DENY path: "/m/#/secret" }'
    options = (*config(stockade, count, item), *repeat(count, "--var", "v#=#"))
    whole = ("--set", 'mount { src: "data" dst: "/all" }')
    script = "cat /m/*/* /all/*/* 2>/dev/null | uniq -c"
    assert stockade.sh(script, *options, *whole).ok().split() == [str(2 * count), "plain"]
    stockade.run(*options, "--rw", ".", "true").fails("refusing to follow the symlink")


def test_rules_that_each_lead_through_a_symlink(stockade):
    for i in range(300):
        stockade.file(f"work/file{i}", f"{i}\n")
        stockade.link(f"work/link{i}", f"file{i}")
    rules = config(stockade, 299, 'permission { effect: DENY path: "link#" }')
    assert stockade.sh("cat file* 2>/dev/null || :", "-w", "work", *rules).ok() == "299\n"


def test_nsjail_counts_only_the_mounts_that_show(stockade):
    links = repeat(5000, "-s", "target:/many/#")
    command = ("--", "/bin/ls", "/many")
    hidden = stockade("nsjail", "-Q", "-R", "/", *links, "-T", "/many", *links[:2], *command)
    assert hidden.ok() == "0\n"
    stockade("nsjail", "-R", "/", *links, *command).fails("the limit is 4096", status=255)


def test_variables_past_a_limit_are_refused_by_name(stockade):
    large = stockade.file("large", "V=" + "x" * (4 << 20))
    stockade.run("--env-file", large, "true").fails("the limit is 4 MiB")
    part = stockade.file("part", "V=" + "x" * (3 << 20))
    stockade.run(*["--env-file", part] * 6, "true").fails("limit of 16 MiB")


def test_wildcard_rules_are_judged_anew_in_a_folder_with_another_ruling(stockade):
    for i in range(200):
        stockade.file(f"work/d{i}/f.k{i}", f"{i}\n")
    opened = ("--set", 'permission { effect: ALLOW path: ["d0", "d50"] }')
    rules = config(stockade, 199, 'permission { effect: DENY path: "*/*.k#" }')
    shown = stockade.sh("cat */* 2>/dev/null || :", "-w", "work", *opened, *rules).ok()
    assert sorted(map(int, shown.split())) == [0, 50, 199]
