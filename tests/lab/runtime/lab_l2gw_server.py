"""Neutron's server, with database sessions as networking-l2gw 19.0 expects them.

Debian's neutron-lib has turned autocommit off. The plugin then never commits what its agent reports
of a switch, and so refuses every connection.
"""

from neutron.cmd.eventlet import server
from neutron_lib.db import api


def main() -> object:
    api.get_context_manager().configure(__autocommit=True)
    return server.main()
