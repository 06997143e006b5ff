"""A small file system that can be filled. Mounting it takes root."""

import errno
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

_SIZE = 2 * 2**30
_SLACK = 32 * 2**20


class Disk:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="disk-"))
        self._mount(f"size={_SIZE},mode=755", "-t", "tmpfs", "tmpfs")

    def _mount(self, options, *args):
        subprocess.run(["mount", "-o", options, *args, self.folder], check=True)

    @contextmanager
    def full(self):
        """Shrinks it first, so that little has to be written. Then it takes what is freed."""
        self._mount(f"remount,size={shutil.disk_usage(self.folder).used + _SLACK}")
        with tempfile.TemporaryFile(dir=self.folder, buffering=0) as ballast:

            def top_up():
                try:
                    while ballast.write(bytes(2**16)):
                        pass
                except OSError as error:
                    if error.errno != errno.ENOSPC:
                        raise

            top_up()
            yield top_up
        self._mount(f"remount,size={_SIZE}")

    def close(self):
        subprocess.run(["umount", "--lazy", self.folder], check=True)
        self.folder.rmdir()
