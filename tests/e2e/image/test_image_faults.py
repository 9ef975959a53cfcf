"""The image store when stockade is killed, and when pulls, starts and removals race."""

import itertools
import random
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import proc_text, wait_until
from image_store import Images, output
from images import ARCHITECTURE, busybox, file, layout
from named import Jail
from staged import killed_at, stopped_at

ordinary = pytest.mark.only("ordinary")
# By these the store changes. strace skips a name with "?" that the architecture lacks.
CALLS = ["?mkdir,mkdirat", "?rename,?renameat,renameat2", "write", "wait4"]


@pytest.fixture(name="images")
def make_images(stockade):
    return Images(stockade)


def small(images, version, tag="latest"):
    """Without busybox's hundreds of links, since these tests unpack it many times."""
    program = next(data for header, data in busybox() if header.name == "bin/busybox")
    layers = [[file("bin/cat", program, mode=0o755)], [file("a/b/c"), file("version", version)]]
    return layout(images.layout, layers, tag=tag, compression=None)


def kills(images, calls, *args, strace=()):
    """Runs `stockade image ARGS`, killed at the first such call, then at the second, and so on."""
    for when in itertools.count(1):
        outcome = images(*args, **killed_at(calls, when, *strace))
        if outcome.status == 0:
            assert when > 1
            return
        assert outcome.status == -signal.SIGKILL or "signal 9" in outcome.stderr, outcome.stderr
        yield


def empty(images):
    """A killed pull's children may hold its locks for a moment."""
    wait_until(lambda: not output(images("prune")) and not images.contents())


@pytest.mark.slow
@pytest.mark.callers
@pytest.mark.only("ranged", "ordinary")
@pytest.mark.parametrize("calls", CALLS)
def test_a_pull_may_be_killed_anywhere(stockade, images, calls):
    image = small(images, "1")
    for _ in kills(images, calls, "pull", image.reference):
        assert set(images.listed()) <= {image.digest}
        assert images.version(image.reference) == "1"
        empty(images)
        stockade.program("rm", "-r", images.folder).ok()  # the next one starts from nothing again


@pytest.mark.slow
@ordinary
def test_the_helper_may_be_killed_too(images):
    image = small(images, "1")
    for _ in itertools.islice(kills(images, "mkdirat", "pull", image.reference, strace=["-f"]), 4):
        assert images.listed() == {}
    assert images.version(image.reference) == "1"
    assert not list(images.folder.glob("work/*"))


@pytest.mark.slow
@ordinary
def test_a_killed_update_leaves_the_old_image_or_the_new(stockade, images):
    old = images.pull(small(images, "old"))
    pristine, away = stockade.dir / "pristine", stockade.dir / "away"
    stockade.program("cp", "-a", images.folder, pristine).ok()
    small(images, "new")
    for _ in kills(images, CALLS[1], "pull", old.reference):
        images.layout.rename(away)
        assert images.version(old.reference) == "old"
        away.rename(images.layout)
        stockade.program("rm", "-r", images.folder).ok()
        stockade.program("cp", "-a", pristine, images.folder).ok()
    images.remove_source()
    assert images.version(old.reference) == "new"


@pytest.mark.slow
@ordinary
@pytest.mark.parametrize("calls", ["?unlink", "unlinkat", CALLS[1]])
def test_a_removal_may_be_killed_anywhere(images, calls):
    if calls == "?unlink" and ARCHITECTURE != "amd64":
        pytest.skip("this architecture has only unlinkat")
    image = images.pull(small(images, "1"))
    for _ in itertools.islice(kills(images, calls, "prune"), 8):
        if images.listed():
            assert images.version(image.digest) == "1"
        assert images.version(image.reference) == "1"
    empty(images)


@pytest.mark.callers
def test_racing_launches_share_one_tree(stockade, images):
    image = small(images, "1")
    command = ("--image", image.reference, "--", "cat", "/version")
    runs = [stockade.spawn("run", *command) for _ in range(4)]
    runs += [stockade.spawn("exec", f"box{n % 2}", "--create", *command) for n in range(4)]
    assert [output(run.finish()) for run in runs] == ["1"] * 8
    assert len(list(images.folder.glob("images/*/*/root"))) == 1
    assert not list(images.folder.glob("work/*"))


@ordinary
def test_prune_spares_a_pull_that_is_under_way(stockade, images):
    image = small(images, "1")
    for when in (1, 2):  # after the fetch, and after the unpacking
        pull, resume = stopped_at(stockade, "wait4", when, "image", "pull", image.reference)
        assert "busy" in images("prune").stderr
        resume()
        assert pull.finish().ok() == f"{image.digest}\n"
        assert images.version(image.digest) == "1"
        empty(images)


@ordinary
def test_prune_spares_a_jail_that_has_no_record_yet(stockade, images):
    image = images.pull(small(images, "1"))
    images.remove_source()
    start, resume = stopped_at(stockade, "flock", 1, "start", "box", "--image", image.reference)
    assert images("prune").ok() == ""
    resume()
    output(start.finish())


@ordinary
def test_prune_sees_a_jail_that_was_made_after_it_began(stockade, images):
    first, second = sorted(images.pull(small(images, tag, tag)).digest for tag in "ab")
    prune, resume = stopped_at(stockade, "flock", 1, "image", "prune", "--json")
    jail = Jail(stockade)
    output(jail("start", "--image", second))
    jail("stop").ok()
    resume()
    assert prune.finish().json()["removed"] == [first]
    output(jail("exec", "cat", "/version"))


@ordinary
def test_a_launch_waits_for_a_removal_and_then_pulls(stockade, images):
    image = images.pull(small(images, "1"))
    prune, resume = stopped_at(stockade, "flock", 1, "image", "prune")
    run = stockade.spawn("run", "--image", image.reference, "--", "cat", "/version")
    wait_until(lambda: f"-> FLOCK  ADVISORY  READ {run.pid} " in proc_text("", "locks"))
    resume()
    assert image.digest in output(prune.finish())
    assert output(run.finish()) == "1"


@pytest.mark.slow
@pytest.mark.callers
@pytest.mark.only("ranged", "ordinary")
def test_a_crowd_of_pulls_starts_and_removals(stockade, images):
    image = small(images, "1")

    def work(seed):
        choice, jail = random.Random(seed).choice, Jail(stockade, f"box{seed}")
        for _ in range(8):
            action = choice(["pull", "run", "jail", "prune", "prune", "rm"])
            if action == "pull":
                images.pull(image)
            elif action == "run":
                assert images.version(image.reference) == "1"
            elif action == "jail":
                output(jail("start", "--image", image.reference))
                jail("stop").ok()
                assert output(jail("exec", "cat", "/version")) == "1"
                jail("rm").ok()
            elif action == "prune":
                output(images("prune"))
            elif (outcome := images("rm", image.reference)).status:
                causes = ("not stored", "uses it", "another stockade", "pulled")
                assert any(cause in outcome.stderr for cause in causes), outcome.stderr

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    empty(images)
