"""What an NFS client remembers, for each node by itself, after `nfs(5)`.

A look-up that failed keeps failing, and attributes stay as they were, until their time is up or the node
lists or changes the folder. A listing may be old too. Within a trial's folder it is not: opening a folder
checks it (close-to-open), and that is what a checkpoint's safety rests on.
"""

import errno
import os
from collections import defaultdict

LOOKUPS, CHANGES = ("stat", "open"), ("mkdir", "rename", "replace", "unlink", "rmdir")
LIFETIME = 400  # operations


class Client:
    def __init__(self, root):
        self._root = str(root)
        self._clock = 0
        self._folders = defaultdict(dict)  # by folder and name: when it expires, and the stat or the error
        self._listings = {}

    def call(self, name, operation, arguments, options):
        self._clock += 1
        if not isinstance(arguments[0], str | os.PathLike) or options.get("dir_fd") is not None:
            return operation(*arguments, **options)
        path = os.fspath(arguments[0])
        is_creating = name == "open" and _creates(arguments, options)
        if name in CHANGES or is_creating:
            try:
                result = operation(*arguments, **options)
            except OSError as error:
                if error.errno == errno.ENOTEMPTY and arguments[1:]:
                    # A rename looks its target up first, and the winner may have come just after that.
                    folder, leaf = os.path.split(arguments[1])
                    self._folders[folder].setdefault(leaf, (self._clock + LIFETIME, None))
                raise
            for changed in arguments[: 2 if name in ("rename", "replace") else 1]:
                self._forget(os.path.dirname(changed))  # noqa: PTH120
                self._forget(os.fspath(changed))
            return result
        if name not in LOOKUPS:
            return self._list(name, operation, path, arguments)
        folder, leaf = os.path.split(path)
        expires, known = self._folders[folder].get(leaf, (0, None))
        if expires > self._clock and (known is None or name == "stat"):
            if known is None:
                raise FileNotFoundError(2, "remembered as missing", path)
            return known
        try:
            result = operation(*arguments, **options)
        except FileNotFoundError:
            self._folders[folder][leaf] = self._clock + LIFETIME, None
            raise
        if name == "stat":
            self._folders[folder][leaf] = self._clock + LIFETIME, result
        return result

    def _list(self, name, operation, path, arguments):
        may_be_old = name == "listdir" and (path == self._root or "/index/" in path)
        expires, names = self._listings.get(path, (0, None))
        if may_be_old and expires > self._clock:
            return names
        self._forget(path)
        if not may_be_old:
            if path.endswith("/proposals"):  # a path is looked up a step at a time
                self._folders = defaultdict(
                    dict, {k: v for k, v in self._folders.items() if not k.startswith(path)}
                )
            return operation(*arguments)
        self._listings[path] = self._clock + LIFETIME, operation(*arguments)
        return self._listings[path][1]

    def _forget(self, folder):
        parent, name = os.path.split(folder)
        self._folders[parent].pop(name, None)
        self._folders.pop(folder, None)
        self._listings.pop(folder, None)


def _creates(arguments, options):
    mode = arguments[1] if arguments[1:] else options.get("mode", "r")
    return bool(mode & os.O_CREAT) if isinstance(mode, int) else "r" not in mode
