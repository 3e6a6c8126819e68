"""A tenant's stack in Heat."""

from .. import heat
from ..api import Cloud, Endpoint, Resource
from ..error import LabError
from ..progress import say, wait_for
from .tenant import unique

_PATIENCE = 400


class HeatStack:
    """Each change but its creation returns once Heat has completed it."""

    def __init__(self, cloud: Cloud, parts: Resource) -> None:
        """`parts` is the template's `resources`."""
        name = unique("stack")
        self._heat = Endpoint(heat.url(cloud.project_id), cloud.neutron.headers)
        created = self._heat("POST", "/stacks", {"stack_name": name, "template": _template(parts)})
        self._path = f"/stacks/{name}/{created['stack']['id']}"

    def update(self, parts: Resource) -> None:
        before = self._show()["updated_time"]
        self._heat("PUT", self._path, {"template": _template(parts)})
        # Until then the status is that of the previous update.
        wait_for("the update to begin", lambda: self._show()["updated_time"] != before)
        self.await_completion("UPDATE")

    def check(self) -> None:
        """Heat compares each resource's status in the cloud with what it expects."""
        self._heat("POST", f"{self._path}/actions", {"check": None})
        self.await_completion("CHECK")

    def signal(self, part: str) -> None:
        self._heat("POST", f"{self._path}/resources/{part}/signal", {})

    def delete(self) -> None:
        self._heat("DELETE", self._path)
        self.await_completion("DELETE")

    def ids(self) -> dict[str, str]:
        """The cloud's id for each part."""
        listed = self._heat("GET", f"{self._path}/resources")["resources"]
        return {part["resource_name"]: part["physical_resource_id"] for part in listed}

    def part(self, name: str) -> Resource:
        """With its attributes, which Heat reads from the cloud."""
        return dict(self._heat("GET", f"{self._path}/resources/{name}")["resource"])

    def await_completion(self, action: str) -> None:
        def is_complete() -> bool:
            stack = self._show()
            if stack["stack_status"] == f"{action}_FAILED":
                raise LabError(f"{action}_FAILED: {stack['stack_status_reason']}")
            return bool(stack["stack_status"] == f"{action}_COMPLETE")

        wait_for(f"the stack to be {action}_COMPLETE", is_complete, _PATIENCE, interval=2)
        say(f"  the stack is {action}_COMPLETE")

    def _show(self) -> Resource:
        return dict(self._heat("GET", f"{self._path}?resolve_outputs=false")["stack"])


def _template(parts: Resource) -> Resource:
    return {"heat_template_version": "2021-04-16", "resources": parts}
