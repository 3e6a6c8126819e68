"""Projects made for one scenario, so that whatever they own afterwards is a leak."""

import json
import secrets
from collections.abc import Collection
from contextlib import ExitStack

from .. import layout, resources, seed
from ..api import Cloud, Resource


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
        self._cleanup = cleanup

    def member(self, scope: str = layout.SHARED) -> Cloud:
        """In a foreign pod, that pod's own user of the same name joins the counterpart."""
        if not layout.is_foreign(scope):
            return Cloud(self._user, scope, self.name)
        keystone, own_id = Cloud("admin", scope).keystone, self.id_in(scope)
        seed.grant_role(keystone, self._user, "member", own_id)
        return Cloud(self._user, scope, own_id)

    def name_in(self, scope: str) -> str:
        keystone = Cloud("admin", scope).keystone
        return str(resources.show(keystone, "project", self.member(scope).project_id)["name"])

    def id_in(self, pod: str) -> str:
        """A foreign pod that has no counterpart yet gets a project, and that is mapped."""
        if known := ids_in(pod, {self.id}):
            return known.pop()
        admin_api, keystone = Cloud("admin").trefoil, Cloud("admin", pod).keystone
        own = resources.temporary(self._cleanup, keystone, "project", name=self.name)
        place = {"pod_id": _pod_id(pod), "project_id": self.id}
        mapped = resources.create(admin_api, "counterpart", pod_project=own["id"], **place)
        self._cleanup.callback(admin_api.discard, f"/counterparts/{mapped['id']}")
        return str(own["id"])


def ids_in(scope: str, project_ids: Collection[str]) -> set[str]:
    """Its ids for those of the top's projects that it has."""
    if not layout.is_foreign(scope):
        return set(project_ids)
    return {own for top, own in _counterparts(scope).items() if top in project_ids}


def in_top_terms(pod: str, answer: Resource) -> Resource:
    text = json.dumps(answer)
    for top, own in _counterparts(pod).items():
        text = text.replace(own, top)
    return dict(json.loads(text))


def _counterparts(pod: str) -> dict[str, str]:
    listed = resources.listed(Cloud("admin").trefoil, "counterpart", pod_id=_pod_id(pod))
    return {it["project_id"]: it["pod_project_id"] for it in listed if it["pod_project_id"]}


def _pod_id(pod: str) -> str:
    pods = resources.listed(Cloud("admin").trefoil, "pod")
    return str(next(it["pod_id"] for it in pods if it["region_name"] == layout.region(pod)))


def release(project_ids: Collection[str], scope: str) -> None:
    """Remove what a Neutron keeps for any project that it has seen."""
    neutron, project_ids = Cloud("admin", scope).neutron, ids_in(scope, project_ids)
    for group in resources.listed(neutron, "security_group", name="default"):
        if group["project_id"] in project_ids:
            neutron.discard(f"/security-groups/{group['id']}")
    for quota in resources.listed(neutron, "quota"):
        if quota["project_id"] in project_ids:
            neutron.discard(f"/quotas/{quota['project_id']}")
