"""What all services have in common: how they are set up, started and stopped."""

from abc import ABC, abstractmethod
from pathlib import Path

from . import config, layout, probes, process
from .error import LabError
from .process import Command
from .progress import say, wait_for


class Component(ABC):
    """A line of `lab status`."""

    name: str
    needs: tuple[str, ...] = ()  # Components of the same pod, or shared ones, to start first.
    stops_with_pod = True  # Whether `lab stop podN` means it too.

    def __init__(self, scope: str = layout.SHARED) -> None:
        self.scope = scope
        self.label = f"{scope}/{self.name}"

    @abstractmethod
    def address(self) -> str: ...

    @abstractmethod
    def answers(self) -> bool: ...

    @abstractmethod
    def start(self) -> None:
        """Returns once it answers. Starting what runs already is harmless."""

    @abstractmethod
    def stop(self) -> None: ...


class Service(Component):
    """A component that is one daemon."""

    port: str | None = None  # A key of layout.ports(), if it listens.
    templates: tuple[str, ...] = ()
    grace = 2  # Seconds between SIGTERM and SIGKILL.

    def __init__(self, scope: str = layout.SHARED) -> None:
        super().__init__(scope)
        self.home = layout.home(scope, self.name)
        self.daemon = process.Daemon(self.home)

    # What a service defines.

    @abstractmethod
    def command(self) -> Command: ...

    def environment(self) -> dict[str, str]:
        return {}

    def template_values(self) -> dict[str, str]:
        return {}

    def configure(self) -> None:
        """Runs before every start."""
        for file, text in self._settings().items():
            file.write_text(text)

    def initialise(self) -> None:
        """Runs once, before the first start."""

    def settle(self) -> None:
        """Runs after every start, once the service answers."""

    def answers(self) -> bool:
        return probes.serving(self.address())

    # What is done with it.

    def port_number(self) -> int | None:
        return layout.ports(self.scope)[self.port] if self.port else None

    def address(self) -> str:
        return layout.url(self.port, self.scope) if self.port else ""

    def conf(self) -> Path:
        return self.home / self.templates[0]

    def is_outdated(self) -> bool:
        """Whether it runs with other settings than a start would give it."""
        return self.running() and any(
            not file.exists() or file.read_text() != text for file, text in self._settings().items()
        )

    def running(self) -> bool:
        return self.daemon.pid() is not None

    def start(self) -> None:
        if not self.running():
            self._launch()
        wait_for(f"{self.label} (see {self.daemon.log})", self._up)
        self.settle()
        say(f"{self.label} is up")

    def stop(self) -> None:
        port = self.port_number() if self.running() else None
        self.daemon.stop(self.grace)
        if port:
            # The socket can outlast its processes by a moment, and would fail the next start.
            wait_for(f"port {port} to close", lambda: not probes.listening(port), 10, 0.1)

    def _settings(self) -> dict[Path, str]:
        values = self.template_values()
        return {
            self.home / template: config.render(template, self.scope, self.home, **values)
            for template in self.templates
        }

    def _launch(self) -> None:
        if (port := self.port_number()) and probes.listening(port):
            raise LabError(f"{self.label}: another process holds port {port}")
        self.home.mkdir(parents=True, exist_ok=True)
        self.configure()
        marker = self.home / "initialised"
        if not marker.exists():
            self.initialise()
            marker.touch()
        self.daemon.start(self.command(), self.environment())

    def _up(self) -> bool:
        if not self.running():
            raise LabError(f"{self.label} exited\n{process.tail(self.daemon.log)}")
        return self.answers()


class TcpService(Service):
    """One that does not speak HTTP."""

    def address(self) -> str:
        return super().address().removeprefix("http://")

    def answers(self) -> bool:
        port = self.port_number()
        return port is not None and probes.listening(port)
