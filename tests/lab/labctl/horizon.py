"""Debian's Horizon in front of region Central. It is installed when it is first started."""

from . import install, layout
from .openstack import uwsgi_options
from .process import Command
from .service import Service

# Unpacked for its themes and policies, since installing it would configure a system service.
_DASHBOARD = layout.CACHE / "dashboard"


class Horizon(Service):
    name = port = "horizon"
    templates = ("horizon.py.in",)

    def command(self) -> Command:
        script = _DASHBOARD / "usr/share/openstack-dashboard/wsgi.py"
        return ["uwsgi_python3", *uwsgi_options(self), f"--wsgi-file={script}"]

    def template_values(self) -> dict[str, str]:
        return {"dashboard": str(_DASHBOARD)}

    def environment(self) -> dict[str, str]:
        return {"PYTHONPATH": str(self.home)}

    def configure(self) -> None:
        install.add("python3-django-horizon")
        if not _DASHBOARD.exists():
            install.unpack(["openstack-dashboard"], _DASHBOARD)
        super().configure()
        # Horizon imports its settings as `local.local_settings`.
        package = self.home / "local"
        package.mkdir(exist_ok=True)
        (package / "__init__.py").touch()
        self.conf().replace(package / "local_settings.py")
