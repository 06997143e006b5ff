"""Who is serving, judged by heartbeats and by this process's clock alone. Pure."""

from collections.abc import Mapping
from typing import NamedTuple

SILENT_SECONDS = 5


class Pulse(NamedTuple):
    # New each time that the replica enrols, so that an absence between two looks still shows.
    epoch: str
    beat: int


class Roster:
    def __init__(self) -> None:
        self.present: dict[str, Pulse] = {}
        self._heard: dict[str, float] = {}

    def update(self, pulses: Mapping[str, Pulse], now: float) -> tuple[list[str], list[str]]:
        """Returns who has left, and who has come. One that was away meanwhile is in both."""
        before, self.present = self.present, dict(pulses)
        stayed = {id_ for id_ in before.keys() & pulses if before[id_].epoch == pulses[id_].epoch}
        self._heard = {
            id_: self._heard[id_] if before.get(id_) == pulse else now
            for id_, pulse in pulses.items()
        }
        return sorted(before.keys() - stayed), sorted(pulses.keys() - stayed)

    def excuse(self, now: float) -> None:
        """What has held this process up may have held up the others too."""
        self._heard = dict.fromkeys(self._heard, now)

    def silent(self, now: float) -> dict[str, Pulse]:
        overdue = (id_ for id_, heard in self._heard.items() if now - heard > SILENT_SECONDS)
        return {id_: self.present[id_] for id_ in overdue}
