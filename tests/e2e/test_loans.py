"""Root's writable folders on a file system that cannot be id-mapped."""

import errno

import pytest

pytestmark = pytest.mark.only("root")
CLONE_VFORK_NEWUSER = 0x10004000  # only the namespace for a mapping is made with both


@pytest.fixture
def unmapped(stockade):
    """Runs a script in which id-mapping fails. $0 is stockade."""
    via = stockade.denying("clone", errno.EINVAL, CLONE_VFORK_NEWUSER)
    return lambda script: stockade.program("sh", "-ec", script, stockade.binary, via=via)


def test_what_the_jail_makes_belongs_to_root_and_can_be_changed_again(stockade, unmapped):
    outside = stockade.file("outside")
    outcome = unmapped(f"""
        $0 run --data d -- sh -ec 'mkdir a; echo 1 >a/f; ln -s {outside} link; id -u >../outputs/o'
        ln d/workspace/a/f twin; echo 1 >d/workspace/g
        $0 run --data d --json -- sh -ec 'echo 2 >>g; ! echo 2 >>a/f' | grep -c 'uid 65533 until'
        cat d/workspace/g d/workspace/a/f d/outputs/o
        find d {outside} -printf '%U:%G\\n' | sort -u""")
    assert outcome.ok().split() == ["1", "1", "2", "1", "1000", "0:0"]


def test_the_last_jail_gives_it_back_even_if_it_is_killed(unmapped):
    outcome = unmapped("""
        $0 start one -w w; $0 start two -w w; $0 rm one
        $0 exec two touch f; stat -c %u w/f
        kill -9 $($0 inspect two --json | grep -o '"pid": [0-9]*' | tr -dc 0-9)
        until [ "$(stat -c %u w/f)" = 0 ]; do sleep 0.05; done; stat -c %u w""")
    assert outcome.ok().split() == ["65533", "0"]


def test_a_folder_with_the_users_files_is_never_lent(stockade, unmapped):
    file = stockade.file("project/file")
    unmapped("exec $0 run -w project true").fails("chown")
    assert (file.stat().st_uid, file.parent.stat().st_uid) == (0, 0)


def test_a_set_id_program_is_never_lent(unmapped):
    outcome = unmapped("""
        $0 run -w w true; echo old >w/program; chmod 4755 w/program
        $0 run -w w -- sh -c '! echo new >program' 2>/dev/null
        stat -c '%u %a' w/program; cat w/program""")
    assert outcome.ok().split() == ["0", "4755", "old"]
