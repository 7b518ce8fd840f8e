"""The configurations of a device and a broker that the delivery tests share."""

from support.outputs import create_config


def build_default_broker_config(port):
    """Mosquitto's defaults: no persistence, and a queue of 1,000 messages."""
    return f"listener {port} 127.0.0.1\nallow_anonymous true\n"


def create_device_config(directory, port, extra_toml=""):
    """Health messages are rare, so that a repair cannot depend on the regular ones."""
    text = f"vehicle.id = 'truck'\n[mqtt]\nurl = 'mqtt://127.0.0.1:{port}'\nsend_clips = true\n"
    return create_config(directory / "device", f"{text}health_every_s = 600\n{extra_toml}")
