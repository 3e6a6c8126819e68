"""Projects made for one run, so that whatever they own afterwards is a leak."""

import secrets
from contextlib import ExitStack

from .. import layout, resources, seed
from ..api import Cloud
from ..progress import each


class Project:
    """One in which `user` is a member and `admin` is an admin."""

    def __init__(self, cleanup: ExitStack, user: str) -> None:
        keystone = Cloud("admin").keystone
        self.name = f"story-{user}-{secrets.token_hex(3)}"
        created = resources.temporary(
            cleanup, keystone, "project", name=self.name, domain_id="default"
        )
        self.id: str = created["id"]
        seed.grant_role(keystone, user, "member", self.id)
        seed.grant_role(keystone, "admin", "admin", self.id)
        self._user = user
        cleanup.callback(each, self._release, (layout.SHARED, *layout.PODS))

    def member(self, scope: str = layout.SHARED) -> Cloud:
        return Cloud(self._user, scope, self.name)

    def admin(self) -> Cloud:
        """The Admin API lists the routings and jobs of the token's project."""
        return Cloud("admin", project=self.name)

    def _release(self, scope: str) -> None:
        """Remove what a Neutron keeps for any project that it has seen."""
        neutron = Cloud("admin", scope).neutron
        for group in resources.listed(
            neutron, "security_group", project_id=self.id, name="default"
        ):
            neutron("DELETE", f"/security-groups/{group['id']}")
        if scope != layout.SHARED:
            neutron.discard(f"/quotas/{self.id}")
