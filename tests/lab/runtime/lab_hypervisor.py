"""Nova's fake hypervisor, made to survive restarts and migrations."""

import io
from typing import Any

from nova import context as nova_context
from nova import objects
from nova.compute import power_state
from nova.image import glance
from nova.virt import fake

# From 2023.1 a host starts again only if it has written down its node's id, as this one does.
_Base: Any = getattr(fake, "FakeDriverWithoutFakeNodes", fake.FakeDriver)


class Driver(_Base):
    vcpus = 10_000
    memory_mb = 10_000_000
    local_gb = 1_000_000

    def init_host(self, host: str) -> None:
        """Guests exist only in memory, so take them back from the database."""
        super().init_host(host)
        context = nova_context.get_admin_context()
        for guest in objects.InstanceList.get_by_host(context, host, expected_attrs=["flavor"]):
            if guest.power_state != power_state.NOSTATE:
                self.spawn(context, guest, None, None, None, None)
                self.instances[guest.uuid].state = guest.power_state

    def get_host_ip_addr(self) -> str:
        return "127.0.0.1"

    def snapshot(self, context: Any, instance: Any, image_id: str, update_task_state: Any) -> None:
        """The base class leaves the image without data, so that nothing can boot from it."""
        super().snapshot(context, instance, image_id, update_task_state)
        formats = {"disk_format": "raw", "container_format": "bare"}
        glance.API().update(context, image_id, formats, io.BytesIO(bytes(1024)), purge_props=False)

    def post_live_migration(
        self, context: Any, instance: Any, block_device_info: Any, migrate_data: Any = None
    ) -> None:
        """The guest has left this host."""
        self.destroy(context, instance, None)

    # The base class keeps its own list of interfaces, which a restart or a
    # migration leaves wrong. Neutron's record is the only one that matters.

    def attach_interface(self, context: Any, instance: Any, image_meta: Any, vif: Any) -> None:
        pass

    def detach_interface(self, context: Any, instance: Any, vif: Any) -> None:
        pass
