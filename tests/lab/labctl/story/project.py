"""Projects made for one scenario, so that whatever they own afterwards is a leak."""

import secrets
from collections.abc import Collection
from contextlib import ExitStack

from .. import layout, resources, seed
from ..api import Cloud


class Project:
    """One in which `user` is a member."""

    def __init__(self, cleanup: ExitStack, user: str) -> None:
        keystone = Cloud("admin").keystone
        self.name = f"story-{user}-{secrets.token_hex(3)}"
        created = resources.temporary(
            cleanup, keystone, "project", name=self.name, domain_id="default"
        )
        self.id: str = created["id"]
        seed.grant_role(keystone, user, "member", self.id)
        self._user = user

    def member(self, scope: str = layout.SHARED) -> Cloud:
        return Cloud(self._user, scope, self.name)


def release(project_ids: Collection[str], scope: str) -> None:
    """Remove what a Neutron keeps for any project that it has seen."""
    neutron = Cloud("admin", scope).neutron
    for group in resources.listed(neutron, "security_group", name="default"):
        if group["project_id"] in project_ids:
            neutron.discard(f"/security-groups/{group['id']}")
    for quota in resources.listed(neutron, "quota"):
        if quota["project_id"] in project_ids:
            neutron.discard(f"/quotas/{quota['project_id']}")
