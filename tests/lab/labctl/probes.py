"""Cheap checks that a service is answering."""

import socket

from . import api, layout


def listening(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(2)
        return probe.connect_ex(("127.0.0.1", port)) == 0


def serving(url: str) -> bool:
    try:
        return api.request("GET", url, timeout=10).status < 500
    except OSError:
        return False


def consuming(pod: str, queue: str) -> bool:
    """Whether something takes RPC messages from `queue`."""
    import amqp  # Not there before `lab install`.

    broker = f"127.0.0.1:{layout.ports()['rabbitmq']}"
    try:
        with amqp.Connection(broker, "lab", layout.PASSWORD, virtual_host=pod) as connection:
            return bool(connection.channel().queue_declare(queue, passive=True).consumer_count)
    except (OSError, amqp.AMQPError):
        return False
