"""Puts the static stockade program and its notices into the wheel, and the C into the sdist."""

import os
import platform
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

C_SOURCES = ("CMakeLists.txt", "LICENSE", "cli", "configs", "jail", "proto")

# Each library, and the packages that may hold its notice: Debian's first, then other systems'.
LIBRARIES = {
    "glibc": ("libc6-dev", "glibc"),
    "libgcc": ("libgcc-s1", "libgcc", "gcc-libs"),
    "c-ares": ("libc-ares-dev", "c-ares"),
    "jansson": ("libjansson-dev", "jansson"),
    "libcap-ng": ("libcap-ng-dev", "libcap-ng"),
    "libmd": ("libmd-dev", "libmd"),
    "libnl": ("libnl-3-dev", "libnl3", "libnl"),
    "libseccomp": ("libseccomp-dev", "libseccomp"),
    "pcre2": ("libpcre2-dev", "pcre2"),
    "protobuf-c": ("libprotobuf-c-dev", "protobuf-c"),
    "zlib": ("zlib1g-dev", "zlib"),
}
# Debian's notices refer to these instead of quoting them.
COMMON_LICENSES = [Path("/usr/share/common-licenses", name) for name in ("LGPL-2.1", "GPL-3")]


def run(*argv: str | Path) -> str:
    """Runs a build step, and returns its output."""
    try:
        return subprocess.check_output(argv, stderr=subprocess.STDOUT, text=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise RuntimeError(
            f"{getattr(error, 'output', '')}\n{error}\nThe stockade program could not be built. "
            "It needs CMake, a C compiler and static libraries; on Debian and Ubuntu, "
            "`./dev build` in a checkout installs them."
        ) from None


def compile_program(source: Path, folder: Path) -> Path:
    options = ("-DBUILD_TESTING=OFF", "-DSTOCKADE_STATIC=ON")
    jobs = str(len(os.sched_getaffinity(0)))
    run("cmake", "-S", source, "-B", folder, *options)
    run("cmake", "--build", folder, "--target", "stockade", "--parallel", jobs)
    return folder / "stockade"


def find_notices(packages: tuple[str, ...]) -> list[Path]:
    for package in packages:
        places = [Path("/usr/share/doc", package, "copyright")]
        places += Path("/usr/share/licenses", package).glob("*")
        if found := [path for path in places if path.is_file()]:
            return found
    return []


class ProgramHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if platform.system() != "Linux":
            raise RuntimeError("stockade runs on Linux only")
        root = Path(self.root)
        source = root / "c" if (root / "c").is_dir() else root.parent
        self._folder = Path(tempfile.mkdtemp(prefix="stockade-wheel-"))
        if self.target_name == "sdist":
            build_data["force_include"] |= {str(source / name): f"c/{name}" for name in C_SOURCES}
            return
        try:
            self._add_program(source, build_data)
        except BaseException:
            shutil.rmtree(self._folder)
            raise
        build_data["extra_metadata"] |= self._notices(source)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        shutil.rmtree(self._folder)

    def _add_program(self, source: Path, build_data: dict[str, Any]) -> None:
        built = os.environ.get("STOCKADE_WHEEL_BINARY") or compile_program(
            source, self._folder / "c"
        )
        program = self._folder / "stockade"
        run("strip", "-o", program, built)
        if "INTERP" in run("readelf", "--program-headers", program):
            raise RuntimeError(f"{built} is linked dynamically, and a wheel needs the static build")
        found = run(program, "--version").split()[-1]
        if found != self.metadata.version:
            raise RuntimeError(f"the program is {found}, but the package {self.metadata.version}")
        # The package's own copy is found under any install scheme; the other one is on PATH.
        build_data["force_include"][str(program)] = "stockade/bin/stockade"
        build_data["shared_scripts"][str(program)] = "stockade"
        machine = platform.machine()
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-manylinux_2_17_{machine}.musllinux_1_1_{machine}"

    def _notices(self, source: Path) -> dict[str, str]:
        files = {source / "LICENSE": "LICENSE", Path(self.root, "NOTICE"): "NOTICE"}
        files |= {path: f"third-party/{path.name}" for path in COMMON_LICENSES if path.is_file()}
        for library, packages in LIBRARIES.items():
            found = find_notices(packages)
            if not found:
                self.app.display_warning(f"no notice found for {library}: do not share this wheel")
            files |= {path: f"third-party/{library}/{path.name}" for path in found}
        return {str(path): name for path, name in files.items()}
