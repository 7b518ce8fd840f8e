"""Runs the depot's systemd units on a real kernel, behind nginx with HTTPS, with mqtts://.

The depot is installed as in docs/depot.md. The device and the web client run on the host.
"""

import http.cookiejar
import re
import shutil
import ssl
import subprocess
import sys
import time
import urllib.parse
import urllib.request
from contextlib import suppress

import pytest

from support.machine import build_qemu_command, copy_system
from support.outputs import (
    build_alarm_records,
    count_unsent_events,
    create_config,
    run_store_writer,
)
from support.polling import wait_until
from support.roots import REPOSITORY_ROOT, run_command
from support.servers import create_certificates, find_free_port, require_program

TIMEOUT_S = 900  # the guest is emulated in software
EPISODES_PATH = "export/episodes.csv"
STATE_DIRECTORY = "var/lib/drowsyd-depot"
UNITS = "drowsyd-depot-broker", "drowsyd-depot"
GUEST_FILES = {
    "usr/sbin/policy-rc.d": "#!/bin/sh\nexit 101",  # apt must start no service outside the guest
    "etc/ld.so.conf.d/python.conf": "/opt/drowsyd-python/lib",
    "etc/systemd/system.conf.d/rig.conf": f"""
[Manager]
DefaultDeviceTimeoutSec={TIMEOUT_S}
DefaultTimeoutStartSec={TIMEOUT_S}
DefaultTimeoutStopSec={TIMEOUT_S}""",
    "etc/fstab": "s /mnt 9p trans=virtio 0 0",
    "etc/nginx/conf.d/depot.conf": """
server {
    proxy_read_timeout 15m;  # hashing a password takes minutes in the guest
    listen 443 ssl;
    ssl_certificate /etc/keys/depot.pem;
    ssl_certificate_key /etc/keys/depot.key;
    location / {
        proxy_pass http://127.0.0.1:8600;
        proxy_set_header Host $http_host;
    }
}""",
    # Runs each script that the host writes to the shared directory.
    "rig.sh": """
ip link set eth0 up || ip link set ens3 name eth0 up
ip address add 10.0.2.15/24 dev eth0
journalctl -f -n all >/mnt/journal &
while sleep 1; do
    if [ -e /mnt/script ]; then sh /mnt/script >/tmp/output 2>&1; rm /mnt/script
        cp /tmp/output /mnt/partial; mv /mnt/partial /mnt/output; fi
done""",
    "etc/systemd/system/rig.service": """
[Unit]
RequiresMountsFor=/mnt
[Service]
ExecStart=/bin/sh /rig.sh
[Install]
WantedBy=multi-user.target""",
}


def install_depot(root):
    """Install this process's Python and the depot under /opt."""
    ignore = shutil.ignore_patterns("site-packages", "test", "*.a")
    shutil.copytree(sys.base_prefix, root / "opt/drowsyd-python", symlinks=True, ignore=ignore)
    run_command("chroot", root, "ldconfig")
    python_path, prefix = "/opt/drowsyd-python/bin/python3", root / "opt/drowsyd-depot"
    run_command("chroot", root, python_path, "-m", "venv", "--without-pip", "/opt/drowsyd-depot")
    run_command("chroot", root, python_path, "-m", "compileall", "-q", "/opt/drowsyd-python/lib")
    options = "--python", sys.executable, "--prefix", prefix, "--compile-bytecode"
    run_command(require_program("uv"), "pip", "install", *options, f"{REPOSITORY_ROOT}[depot]")
    shebang = "1c#!/opt/drowsyd-depot/bin/python"
    run_command("sed", "-i", shebang, prefix / "bin/drowsyd-depot")
    for name in UNITS:
        shutil.copy(REPOSITORY_ROOT / f"depot/systemd/{name}.service", root / "etc/systemd/system")


def configure_depot(root, web_url, broker_url):
    """Return the administrator's password and the device's configuration."""

    def run_in_root(script):
        function = (
            'depot() { runuser -u drowsyd-depot -- /opt/drowsyd-depot/bin/drowsyd-depot "$@"; }'
        )
        return run_command("chroot", root, "sh", "-ec", f"{function}\n{script}")

    run_in_root(f"""
        chmod +x /usr/sbin/policy-rc.d
        apt-get install -y nginx
        useradd --system --home-dir /{STATE_DIRECTORY} drowsyd-depot
        install -d -o drowsyd-depot -g drowsyd-depot -m 700 /{STATE_DIRECTORY}
        depot init
        cd /{STATE_DIRECTORY}
        install -o drowsyd-depot /etc/keys/depot.pem mosquitto/certificate.pem
        install -o drowsyd-depot -m 600 /etc/keys/depot.key mosquitto/key.pem
        sed -i -E 's/^#(listener|certfile|keyfile)/\\1/' mosquitto/mosquitto.conf
        echo 'web.url = "{web_url}"' >depot.toml
        systemctl enable rig {" ".join(UNITS)}""")
    password = run_in_root("depot user ann --role admin").split()[-1]
    return password, run_in_root(f"depot enrol truck --url {broker_url} --ca-file ca.pem")


class WebClient:
    def __init__(self, url, ca_path):
        self._url = url
        self._opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}),
            urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=ca_path)),
            urllib.request.HTTPCookieProcessor(http.cookiejar.CookieJar()),
        )
        self._opener.addheaders = [("Origin", url.removesuffix("/depot/"))]

    def fetch_text(self, path, form=None):
        """Return an empty string while the proxy or the depot is not running."""
        data = form and urllib.parse.urlencode(form).encode()
        with suppress(OSError), self._opener.open(self._url + path, data, TIMEOUT_S) as response:
            return response.read().decode()
        return ""

    def log_in(self, username, password):
        page = wait_until(lambda: time.sleep(2) or self.fetch_text("login/"), TIMEOUT_S)
        token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', page)[1]
        form = {"username": username, "password": password, "csrfmiddlewaretoken": token}
        return self.fetch_text("login/", form)

    def wait_for_alarm(self, uid):
        wait_until(lambda: time.sleep(2) or uid in self.fetch_text(EPISODES_PATH), TIMEOUT_S)


def run_in_guest(shared_directory, script):
    (output_path := shared_directory / "output").unlink(missing_ok=True)
    (shared_directory / "draft").write_text(script)
    (shared_directory / "draft").rename(shared_directory / "script")
    wait_until(output_path.exists, TIMEOUT_S)
    return output_path.read_text()


@pytest.mark.slow(duration_s=400)
def test_units_serve_tls_clients_and_recover_from_kills(tmp_path):
    root, shared_directory = tmp_path / "root", tmp_path / "share"
    web_port, broker_port = find_free_port(), find_free_port()
    web_url = f"https://127.0.0.1:{web_port}/depot/"
    copy_system(root, GUEST_FILES)
    for directory in (shared_directory, key_directory := root / "etc/keys"):
        directory.mkdir()
    create_certificates(key_directory, {"depot": "IP:127.0.0.1"})
    ca_path = shutil.copy(key_directory / "ca.pem", tmp_path)
    install_depot(root)
    password, device_toml = configure_depot(root, web_url, f"mqtts://127.0.0.1:{broker_port}")
    forwards = f"hostfwd=tcp:127.0.0.1:{web_port}-:443,hostfwd=tcp:127.0.0.1:{broker_port}-:8883"
    qemu_command = build_qemu_command(
        root,
        shared_directory / "console",
        *("-nic", f"user,model=virtio,restrict=on,{forwards}"),
        *("-virtfs", f"local,path={shared_directory},mount_tag=s,security_model=none"),
    )
    client = WebClient(web_url, ca_path)
    with (
        subprocess.Popen(qemu_command) as machine,
        run_store_writer(create_config(tmp_path, device_toml)) as (store_writer, _),
    ):
        try:
            store_writer.add_records(early_records := build_alarm_records())
            assert "truck" in client.log_in("ann", password)
            client.wait_for_alarm(early_records[0].id)
            assert client.fetch_text("static/depot.css")

            run_in_guest(shared_directory, "systemctl stop drowsyd-depot")
            store_writer.add_records(queued_records := build_alarm_records())
            wait_until(lambda: not store_writer.outbox.has_unstored)
            wait_until(lambda: not count_unsent_events(tmp_path), TIMEOUT_S)
            # The broker loses its queue, as in a power cut.
            script = f"""
                systemctl show -P Result drowsyd-depot
                systemctl kill --signal=STOP drowsyd-depot-broker
                rm -f /{STATE_DIRECTORY}/mosquitto/mosquitto.db
                systemctl kill --signal=KILL drowsyd-depot-broker
                systemctl start drowsyd-depot
                systemctl kill --signal=KILL drowsyd-depot"""
            assert run_in_guest(shared_directory, script) == "success\n"
            client.wait_for_alarm(queued_records[0].id)

            script = f"systemctl reload {UNITS[0]}; systemctl show -P NRestarts {' '.join(UNITS)}"
            assert run_in_guest(shared_directory, script).split() == ["1", "1"]
        finally:
            machine.kill()
    run_command("rm", "-rf", root, root.with_suffix(".img"))
