"""Grants the service the network access that its configuration needs. It runs as root."""

import os
import subprocess
from pathlib import Path

from drowsyd.config.camera_url import get_url_host
from drowsyd.config.schema import Config
from drowsyd.outputs.metrics import METRICS_FILE_NAME
from drowsyd.protocol import broker
from drowsyd.protocol.errors import DrowsydError

_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")


def get_allowed_addresses(config: Config) -> str:
    """Return the `IPAddressAllow=` value that permits gpsd, the broker and a network camera."""
    broker_host = config.mqtt.url and broker.parse_address(config.mqtt.url).host
    hosts = [config.gps.host, broker_host, get_url_host(config.camera.source)]
    if config.can.channel and config.can.interface != "socketcan":
        return "any"  # some python-can interfaces use IP
    if any(host and host not in _LOOPBACK_HOSTS for host in hosts):
        return "any"
    return "localhost" if any(hosts) else ""


def configure_sandbox(config: Config) -> None:
    """Set `IPAddressAllow=`, and link the metrics file into metrics.dir."""
    # An empty value clears the list; any other value is appended to it.
    properties = ["IPAddressAllow=", f"IPAddressAllow={get_allowed_addresses(config)}"]
    command = ["systemctl", "set-property", "--runtime", "drowsyd.service", *properties]
    if subprocess.run(command, check=False).returncode:
        raise DrowsydError("drowsyd.service: systemctl did not set IPAddressAllow")
    if config.metrics.dir:
        link_path = Path(config.metrics.dir, METRICS_FILE_NAME)
        if (
            link_path.resolve()
            != (target_path := Path(config.storage.run_dir, METRICS_FILE_NAME)).resolve()
        ):
            os.umask(0o022)  # the service and node_exporter must both be able to follow the link
            link_path.parent.mkdir(parents=True, exist_ok=True)
            link_path.unlink(missing_ok=True)
            link_path.symlink_to(target_path)
