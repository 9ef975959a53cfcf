"""Has a jail make every kind of file, and compares its snapshot and forks with it."""

from named import Jail

MAKE = """
import socket
os.makedirs("d/e")
for name in "plain", "d/e/first", "-", " \\n\\udcff", "x" * 255, "closed", "links":
    open(name, "w").write(ascii(name))
for name in "second", "d/third":
    os.link("d/e/first", name)
os.symlink(sys.argv[1], "to-file")
os.symlink(os.path.dirname(sys.argv[1]), "to-folder")
os.symlink("y" * LONGEST_TARGET, "long")
os.link("long", "d/long", follow_symlinks=False)
os.mkfifo("fifo")
socket.socket(socket.AF_UNIX).bind("socket")
with open("sparse", "w") as file:
    for at in 1 << 20, 1 << 34:
        file.seek(at)
        file.write("data")
    file.truncate(1 << 40)
open("hole", "w").truncate(100)
open("large", "wb").write(os.urandom(300_000))
for name in "plain", "d", "closed":
    os.setxattr(name, "user.note", b"\\0" + name.encode())
os.setxattr("plain", "user.empty", b"")
os.mkdir("shut")
open("shut/inner", "w").close()
for index, name in enumerate(os.listdir()):
    os.utime(name, ns=(5, 10**18 + index), follow_symlinks=False)
for name, mode in ("closed", 0), ("shut", 0), ("d/e", 0o500), ("d", 0o1777), ("fifo", 0o604):
    os.chmod(name, mode)
"""
# It opens what is closed after it has noted the mode, so it runs once in each copy.
DESCRIBE = """
import stat, zlib
found, inodes = {}, {}
def describe(path):
    s = os.lstat(path)
    item = found[path] = [s.st_mode, s.st_uid, s.st_gid, s.st_mtime_ns, s.st_nlink]
    item.append(inodes.setdefault(s.st_ino, path))
    if stat.S_ISLNK(s.st_mode):
        return item.append(os.readlink(path))
    os.chmod(path, 0o700)
    item.append({name: os.getxattr(path, name).hex() for name in os.listxattr(path)})
    if stat.S_ISREG(s.st_mode):
        file = os.open(path, os.O_RDONLY)
        parts = [zlib.crc32(os.pread(file, 1 << 21, at)) for at in (0, 1 << 34)]
        item += [s.st_size, s.st_blocks < 1000, parts]
    elif stat.S_ISDIR(s.st_mode):
        for name in sorted(os.listdir(path)):
            describe(f"{path}/{name}")
describe(".")
print(json.dumps(found))
"""


def check_exact_copies(stockade, longest_target=4095):
    secret = stockade.file("outside/secret", "the host's")
    jail = Jail(stockade).start()
    make = MAKE.replace("LONGEST_TARGET", str(longest_target))
    jail.python(make.replace("sys.argv[1]", repr(str(secret)))).ok()
    jail("snapshot", "a").ok()
    jail("fork", "now").ok()
    jail("fork", "then", "--from", "a").ok()
    expected = jail.python(DESCRIBE).json()
    assert expected["./second"][4:6] == [3, "./d/e/first"]
    jail.sh("chmod 0 .").ok()
    jail("restore", "a").ok()
    for name in "box", "now", "then":
        assert Jail(stockade, name).python(DESCRIBE).json() == expected
    stockade("rm", "box", "now", "then").ok()
    assert secret.read_text() == "the host's"
