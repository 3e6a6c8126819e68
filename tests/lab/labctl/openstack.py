"""How OpenStack's services are run, which depends on their release."""

from . import database, probes, process
from .process import Command
from .release import VENV, ZED, Release
from .service import Service
from .shape import Shape


class OpenStackService(Service):
    """A program that runs by itself."""

    module: str

    @property
    def release(self) -> Release:
        return Shape.current().release(self.scope)

    def command(self) -> Command:
        return self.release.program(self.module, *self.config_options())

    def template_values(self) -> dict[str, str]:
        project = self.templates[0].partition(".")[0]
        return {"data": str(self.release.data(project))}

    def config_options(self) -> list[str]:
        return [f"--config-file={self.home / template}" for template in self.templates]

    def manage(self, module: str, *args: str) -> None:
        """Run a management program with this service's configuration."""
        argv = self.release.program(module, *self.config_options(), *args)
        process.run(argv, self.home / "setup.log")

    def create_database(self, name: str, schema: str, *migration: str) -> None:
        """`migration` is the management program, with its arguments, that makes `schema`."""
        kind = f"{self.release.name}/{schema}"
        database.create_from_dump(name, kind, lambda: self.manage(*migration))


class RpcService(OpenStackService):
    """One that is reached only through RabbitMQ."""

    queue: str

    def answers(self) -> bool:
        return probes.consuming(self.scope, self.queue)


class ApiService(OpenStackService):
    """Zed's APIs bring their own web server, and the current ones need uWSGI."""

    application: str

    def command(self) -> Command:
        if self.release == ZED:
            return super().command()
        return [
            VENV / "bin/uwsgi",
            *uwsgi_options(self),
            f"--module={self.application}:application",
            f"--pyargv={' '.join(self.config_options())}",
            # Neutron elects its first worker through a file that is named after their parent.
            "--master",
            "--lazy-apps",
        ]

    def environment(self) -> dict[str, str]:
        prefix = f"OS_{self.application.partition('.')[0].upper()}_CONFIG"
        return {
            f"{prefix}_DIR": str(self.home),
            f"{prefix}_FILES": ";".join(self.wsgi_config_files()),
            "TMPDIR": str(self.home),
        }

    def wsgi_config_files(self) -> tuple[str, ...]:
        return self.templates


def uwsgi_options(service: Service) -> list[str]:
    return [
        f"--http-socket=127.0.0.1:{service.port_number()}",
        "--need-app",
        "--die-on-term",
        "--threads=8",
        "--buffer-size=65535",
        "--post-buffering=65535",
        "--add-header=Connection: close",
    ]
