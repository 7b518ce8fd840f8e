"""The address of the MQTT broker."""

from dataclasses import dataclass
from urllib.parse import urlsplit

_DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}


@dataclass(frozen=True)
class BrokerAddress:
    host: str
    port: int
    is_tls: bool


def parse_address(url: str, key: str = "mqtt.url") -> BrokerAddress:
    """Parse `url`. A ValueError names the configuration `key`, but never `url`, a likely secret."""
    if "@" in url:
        raise ValueError(f"{key} must hold no user or password; set username and password")
    try:
        parts = urlsplit(url.strip())
        if parts.hostname and parts.path in ("", "/") and not (parts.query or parts.fragment):
            default_port = _DEFAULT_PORTS[parts.scheme]
            port = parts.port or default_port
            return BrokerAddress(parts.hostname, port, is_tls=parts.scheme == "mqtts")
    except (ValueError, KeyError):
        pass
    raise ValueError(f"{key} must be mqtt://host:port or mqtts://host:port")
