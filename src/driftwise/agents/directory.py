"""A run's directory: the checkpoint to resume from, the agent so far, and the log."""

import csv
import io
import os
from pathlib import Path
from typing import Any

from driftwise.agents.agent import Agent
from driftwise.core import container

AGENT, LOG, CHECKPOINT = "agent.dw", "log.csv", "checkpoint.dw"


class RunDirectory:
    """`identity` holds whatever must be the same for a run to go on."""

    def __init__(self, directory: str | os.PathLike[str], identity: dict[str, Any]) -> None:
        self._path, self._identity = Path(directory).expanduser(), identity
        self.checkpoint = self._path / CHECKPOINT
        if self._path.exists() and not self._path.is_dir():
            raise ValueError(f"directory must be a folder, but {directory} is a file")
        self._path.mkdir(parents=True, exist_ok=True)

    def read(self) -> dict[str, Any] | None:
        """The checkpoint's content, or None for a new run."""
        if not self.checkpoint.exists():
            for name in (AGENT, LOG):
                if (self._path / name).exists():
                    raise ValueError(f"{self._path} holds {name} but no checkpoint; move it, or use another directory")
            return None
        _, content = container.read(self.checkpoint)
        with container.reporting_damage(self.checkpoint):
            before = content["identity"]
            changed = [
                f"{key} was {before.get(key)}, not {now}"
                for key, now in self._identity.items()
                if before.get(key) != now
            ]
        if changed:
            raise ValueError(
                f"{self._path} holds a run with other settings: {'; '.join(changed)}. "
                "Resume with the same ones, or use another directory"
            )
        container.remove_drafts(self.checkpoint)
        return content

    def write(self, content: dict[str, Any], agent: Agent) -> None:
        """Replace the three files, each in one move."""
        container.write(self.checkpoint, "checkpoint", {"identity": self._identity, **content})
        agent.save(self._path / AGENT)
        if agent.history:
            text = io.StringIO()
            writer = csv.DictWriter(text, agent.history[0])
            writer.writeheader()
            writer.writerows(agent.history)
            with container.replacing(self._path / LOG) as file:
                file.write(text.getvalue().encode())
