"""A shell command that runs until it is released."""

import shlex
from pathlib import Path

from dsh_tck.core.transcript import ForSign
from dsh_tck.drive.driver import Driver
from dsh_tck.drive.system import NamedPipe
from dsh_tck.drive.tools import Tools


class HeldCommand:
    """Its end shows on a named pipe, which works where a process id does not: in a sandbox or a container."""

    def __init__(self, driver: Driver, folder: Path, prelude: str = "", ending: str = "; true") -> None:
        """`prelude` runs in the process that is held, and `ending` follows its command."""
        self._driver = driver
        self.is_running = self.has_ended = False
        redirections = f"3>{shlex.quote(str(folder / 'alive'))} <{shlex.quote(str(folder / 'release'))}"
        # With `true` after it this gets a process of its own, which a kill of the shell alone misses.
        self.call = Tools(driver.context).shell(
            f"sh -c '{prelude}echo up >&3; exec cat' {redirections}{ending}"
        )
        self._alive, self._release = NamedPipe(folder / "alive"), NamedPipe(folder / "release")
        driver.tasks.start_soon(self._watch)

    async def _watch(self) -> None:
        try:
            await self._alive.read()
            self._alive.stop_writing()
            self.is_running = True
            self._driver.wake()
            while await self._alive.read():
                pass
            self.has_ended = True
            self._driver.wake()
        finally:
            self._alive.close()
            self._release.close()

    def release(self) -> None:
        self._release.stop_writing()

    async def ended(self) -> None:
        """Expects that the server took the command with it."""
        wait = ForSign("exit.no-tool-left", "the tool's process to end with the server")
        await self._driver.wait(wait, lambda: self.has_ended, outlives_process=True)
