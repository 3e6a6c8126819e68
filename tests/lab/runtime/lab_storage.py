"""A Cinder back end that accepts every request and stores nothing."""

import io
from typing import Any

from cinder.volume import driver


def _accept(*args: Any, **kwargs: Any) -> None:
    return None


class Driver(driver.VolumeDriver):
    VERSION = "1.0"

    check_for_setup_error = _accept
    create_volume = delete_volume = extend_volume = _accept
    create_cloned_volume = create_volume_from_snapshot = _accept
    create_snapshot = delete_snapshot = revert_to_snapshot = _accept
    create_export = ensure_export = remove_export = _accept
    terminate_connection = copy_image_to_volume = _accept

    def clone_image(self, *args: Any, **kwargs: Any) -> tuple[None, bool]:
        return None, True

    def retype(self, *args: Any, **kwargs: Any) -> tuple[bool, None]:
        return True, None

    def copy_volume_to_image(
        self, context: Any, volume: Any, image_service: Any, image_meta: Any
    ) -> None:
        image_service.update(context, image_meta["id"], {}, io.BytesIO(bytes(1024)))

    def initialize_connection(self, volume: Any, connector: Any, **kwargs: Any) -> dict[str, Any]:
        return {"driver_volume_type": "fake", "data": {}}

    def _update_volume_stats(self) -> None:
        self._stats = {
            "volume_backend_name": "null",
            "vendor_name": "lab",
            "driver_version": self.VERSION,
            "storage_protocol": "none",
            "total_capacity_gb": 10_000_000,
            "free_capacity_gb": 10_000_000,
            "reserved_percentage": 0,
            "multiattach": True,
        }
