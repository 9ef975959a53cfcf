"""Gives each of DeerFlow's users and threads a jail on DeerFlow's own folders."""

from __future__ import annotations

import hashlib
import logging
import os
import threading
from collections import OrderedDict
from functools import partial
from pathlib import Path
from typing import Any, cast

from deerflow.config import get_app_config
from deerflow.config.paths import VIRTUAL_PATH_PREFIX, get_paths
from deerflow.runtime.user_context import get_effective_user_id
from deerflow.sandbox.sandbox_provider import SandboxProvider
from deerflow.skills.projection import ensure_skill_projections
from deerflow.skills.storage import get_or_new_user_skill_storage

from stockade._errors import StockadeError
from stockade._jail import Jail
from stockade._options import JailOptions, Mount, Permission, as_list, check_keys
from stockade.deerflow._sandbox import StockadeSandbox, as_sandbox_error

logger = logging.getLogger("stockade")

_DEFAULT_IDLE_SECONDS = 600
_MOST_REMEMBERED = 1024
_SKILL_KINDS = ("public", "custom", "legacy", "integrations")
# DeerFlow has settings of its own for these.
_RESERVED = {"workspace", "uploads", "outputs", "data", "mounts", "env", "timeout", "idle_timeout"}
_RESERVED |= {"stage", "ephemeral"}


def _own_options(settings: Any) -> JailOptions:
    """The `sandbox.stockade` section of config.yaml."""
    options = dict(getattr(settings, "stockade", None) or {})
    check_keys(options, JailOptions)
    if reserved := sorted(options.keys() & _RESERVED):
        raise ValueError(f"sandbox.stockade cannot set {reserved[0]}, which DeerFlow decides")
    options["rules"] = [Permission(**rule) for rule in options.get("rules") or ()]
    return cast("JailOptions", options)


def _skill_mounts(user_id: str) -> list[Mount]:
    """As with DeerFlow's own providers, a thread still works when its skills cannot be shown."""
    config = get_app_config()
    try:
        views = ensure_skill_projections(get_or_new_user_skill_storage(user_id, app_config=config))
    except Exception:
        logger.exception("the jails of user %s get no skills", user_id)
        return []
    root = config.skills.container_path.rstrip("/")
    return [Mount(getattr(views, kind), f"{root}/{kind}", optional=True) for kind in _SKILL_KINDS]


def _thread_mounts(thread_id: str, user_id: str) -> list[Mount]:
    paths = get_paths()
    paths.ensure_thread_dirs(thread_id, user_id=user_id)
    # Here the home outlasts the jail, and goes when DeerFlow deletes the thread.
    home = paths.thread_dir(thread_id, user_id=user_id) / "stockade-home"
    home.mkdir(exist_ok=True)
    uploads = paths.sandbox_uploads_dir(thread_id, user_id=user_id)
    return [
        Mount(uploads, f"{VIRTUAL_PATH_PREFIX}/uploads", writable=True),
        Mount(paths.acp_workspace_dir(thread_id, user_id=user_id), "/mnt/acp-workspace"),
        Mount(home, "/home/agent", writable=True),
    ]


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:32]


def _jail_name(thread_id: str | None, user_id: str) -> str:
    """The digest keeps apart two installations, and ids that join to the same text."""
    digest = _digest((str(get_paths().base_dir), user_id, thread_id))
    return f"deerflow-{user_id[:40]}-{(thread_id or 'none')[:40]}-{digest}"


def _folder_identity(options: JailOptions) -> str:
    """Changes when a folder is deleted and made again, which a running jail would not see."""
    sources = [mount.src for mount in options["mounts"] or ()] + as_list(options.get("workspace"))
    return _digest([os.stat(path).st_ino for path in sources if Path(path).is_dir()])


class StockadeSandboxProvider(SandboxProvider):
    """A jail stays warm after release(), until it has been idle for `sandbox.idle_timeout`.

    Gateway workers on one machine share a thread's jail.
    """

    uses_thread_data_mounts = True
    needs_upload_permission_adjustment = False

    def __init__(self) -> None:
        self._settings = settings = get_app_config().sandbox
        self._options = _own_options(settings)
        self._lock = threading.Lock()
        self._sandboxes: OrderedDict[str, StockadeSandbox] = OrderedDict()
        if settings.image and not self._options.get("image"):
            logger.warning("sandbox.image is not used; a jail's image is sandbox.stockade.image")

    def _jail_options(self, thread_id: str | None, user_id: str) -> JailOptions:
        options, paths = self._options.copy(), get_paths()
        mounts = [
            Mount(mount.host_path, mount.container_path, writable=not mount.read_only)
            for mount in self._settings.mounts
        ]
        if thread_id is not None:
            mounts += _thread_mounts(thread_id, user_id)
            options["workspace"] = paths.sandbox_work_dir(thread_id, user_id=user_id)
            options["outputs"] = paths.sandbox_outputs_dir(thread_id, user_id=user_id)
        options["mounts"] = mounts + _skill_mounts(user_id)
        options["env"] = {"STOCKADE_FOLDERS": _folder_identity(options)}
        if options.get("image") and thread_id is not None:  # the image's own home would not last
            options["env"] = {**(options["env"] or {}), "HOME": "/home/agent"}
        options["ephemeral"] = True
        idle = self._settings.idle_timeout
        options["idle_timeout"] = _DEFAULT_IDLE_SECONDS if idle is None else idle
        return options

    def _start(self, name: str, thread_id: str | None, user_id: str) -> Jail:
        options = self._jail_options(thread_id, user_id)
        # A jail that never idles out has to end with this process instead.
        detach = bool(options["idle_timeout"])
        return Jail(name, detach=detach, replace=True, **options)

    def acquire(self, thread_id: str | None = None, *, user_id: str | None = None) -> str:
        user_id = user_id or get_effective_user_id()
        name = _jail_name(thread_id, user_id)
        with self._lock:
            sandbox = self._sandboxes.get(name)
        start = partial(self._start, name, thread_id, user_id)
        sandbox = sandbox or StockadeSandbox(name, start, self._settings)
        with as_sandbox_error():
            sandbox.refresh()
        with self._lock:
            self._sandboxes[name] = sandbox
            self._sandboxes.move_to_end(name)
            if len(self._sandboxes) > _MOST_REMEMBERED:  # DeerFlow acquires a forgotten one again
                self._sandboxes.popitem(last=False)
        return name

    def get(self, sandbox_id: str) -> StockadeSandbox | None:
        with self._lock:
            return self._sandboxes.get(sandbox_id)

    def release(self, sandbox_id: str) -> None:
        """DeerFlow calls this after every run, and the next one wants the jail as it is."""

    def reset(self) -> None:
        self.shutdown()

    def shutdown(self) -> None:
        """Ends this provider's jails. DeerFlow's folders stay."""
        with self._lock:
            sandboxes, self._sandboxes = self._sandboxes, OrderedDict()
        for sandbox in sandboxes.values():
            try:
                sandbox.close()
            except StockadeError:
                logger.exception("cannot end the jail %s", sandbox.id)
