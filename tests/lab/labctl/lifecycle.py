"""Starting and stopping the lab, or parts of it."""

import contextlib
import fcntl
import shutil
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from . import clients, install, layout, ovs_host, pod_services, shared_services
from .error import LabError
from .federation import services as federation
from .guests import image, packages
from .guests import services as guests
from .layout import LAB_DIR, PODS, SHARED
from .progress import each, say
from .release import ZED, Release
from .service import Component, Service
from .shape import Shape


def up(size: int, cinder: bool, foreign: str | None = None, **options: Any) -> None:
    """`options` are fields of the shape. One that is None stays as it is while the lab runs."""
    install.require()
    with exclusive():
        before = Shape.current()
        if not any(_is_running(service) for service in shared_services.services(before)):
            before = Shape()
        given = {name: value for name, value in options.items() if value is not None}
        shape = replace(
            before, size=max(size, before.size), cinder=cinder or before.cinder, **given
        )
        if shape.guests or guests.were_added():
            shape = replace(shape, guests=True, cinder=True)
            packages.ensure()
        if foreign:
            _make_foreign(foreign, shape)
        for scope in SHARED, *shape.pods:
            _hold_to_release(scope, shape.release(scope))
        shape.save()
        stop_all(it for it in components(shape) if isinstance(it, Service) and it.is_outdated())
        clients.write_clouds_yaml(shape.pods)
        start_all(components(shape))
        each(lambda pod: pod_services.wait_until_usable(pod, shape.cinder), shape.pods)
        if shape.guests:
            image.publish()
    say(f"the lab is up: {', '.join(shape.pods)}{' with Cinder' if shape.cinder else ''}")


def down() -> None:
    with exclusive():
        _down()
    say("the lab is down")


def reset() -> None:
    with exclusive():
        _down()
        for scope in layout.SCOPES:
            shutil.rmtree(LAB_DIR / scope, ignore_errors=True)
        (LAB_DIR / "clouds.yaml").unlink(missing_ok=True)
    say("the lab is down and its data is gone")


def start(target: str) -> None:
    with exclusive():
        shape = Shape.required()
        start_all(_select(shape, target))
        if target in shape.pods:
            pod_services.wait_until_usable(target, shape.cinder)


def stop(target: str) -> None:
    with exclusive():
        chosen = _select(Shape.required(), target)
        stop_all(chosen)
    say(f"stopped {', '.join(component.label for component in chosen)}")


def components(shape: Shape) -> list[Component]:
    """In an order in which each comes after those it needs."""
    found = shared_services.services(shape)
    for pod in shape.pods:
        found += shared_services.own_services(pod, shape)
        found += pod_services.services(pod, shape) + guests.services(pod, shape)
    return found + federation.services(shape.pods)


def exclusive() -> contextlib.AbstractContextManager[None]:
    """Held by whoever starts or stops services."""
    return locked("lab")


@contextlib.contextmanager
def locked(name: str, shared: bool = False) -> Iterator[None]:
    LAB_DIR.mkdir(parents=True, exist_ok=True)
    with (LAB_DIR / f"{name}.lock").open("w") as lock:
        # Whoever waits holds the door, or sharers that overlap would keep the others out for ever.
        with (LAB_DIR / f"{name}.door").open("w") as door:
            fcntl.flock(door, fcntl.LOCK_EX)
            fcntl.flock(lock, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        yield


def start_all(wanted: list[Component]) -> None:
    """Start each as soon as those of its needs that are listed are up."""

    def start_after(component: Component, needs: list[Future[None]]) -> None:
        for need in needs:
            need.result()
        component.start()

    starts: dict[str, Future[None]] = {}
    with ThreadPoolExecutor(len(wanted)) as pool:
        for component in wanted:
            scopes = component.scope, SHARED
            labels = [f"{scope}/{name}" for name in component.needs for scope in scopes]
            needs = [starts[label] for label in labels if label in starts]
            starts[component.label] = pool.submit(start_after, component, needs)
    for started in starts.values():
        started.result()


def stop_all(unwanted: Iterable[Component]) -> None:
    each(lambda component: component.stop(), unwanted)


def _hold_to_release(scope: str, wanted: Release) -> None:
    """Data is never migrated. The `dataplane` script reads the record too."""
    record = LAB_DIR / scope / "release"
    if not record.exists():
        has_data = any(record.parent.glob("*/initialised"))
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_text((ZED if has_data else wanted).name)
    if (held := record.read_text()) != wanted.name:
        raise LabError(f"{scope} has data of release {held}, not {wanted.name}; run `lab reset`")


def _make_foreign(pod: str, shape: Shape) -> None:
    mark = layout.foreign_mark(pod)
    if pod not in shape.pods:
        raise LabError(f"--foreign {pod} needs --pods {layout.number(pod)}")
    if not mark.exists() and any(mark.parent.glob("*/initialised")):
        raise LabError(f"{pod} has data that belongs to the shared Keystone; run `lab reset`")
    mark.parent.mkdir(parents=True, exist_ok=True)
    mark.touch()


def _is_running(component: Component) -> bool:
    return isinstance(component, Service) and component.running()


def _down() -> None:
    everything = components(Shape(len(PODS), cinder=True, all_current=True, guests=True))
    foundations = "dataplane", "mariadb", "rabbitmq", "epmd"
    stop_all(component for component in everything if component.name not in foundations)
    try:
        federation.purge_agents()
    finally:
        stop_all(component for component in everything if component.name in foundations)
    Shape.forget()


def _select(shape: Shape, target: str) -> list[Component]:
    """`pod1` is a pod's OpenStack services, `pod1/nova` all of its Nova."""
    scope, _, wanted = target.partition("/")

    def is_meant(component: Component) -> bool:
        name = component.name
        if not wanted:
            return component.stops_with_pod
        on_host = federation.Agent | ovs_host.OnHost | guests.OnHost
        if wanted == "dataplane" and isinstance(component, on_host):
            return True  # It lives in the namespace of a host.
        if isinstance(component, federation.Agent | federation.Relay):
            return wanted == name  # So that one host's can be stopped alone.
        return wanted in (name, name.partition("-")[0], name.rstrip("123"))

    chosen = [found for found in components(shape) if found.scope == scope and is_meant(found)]
    if not chosen:
        raise LabError(f"{target} names no service of this lab; see `lab status`")
    return chosen
