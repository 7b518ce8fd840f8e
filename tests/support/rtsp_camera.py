"""A network camera on loopback, built on GStreamer's RTSP server. It runs on the system's Python.

Usage: rtsp_camera.py PORT PASSWORD

It streams H.264 to the user "admin": at /cab with square pixels, and at /anamorphic with 2:1
pixels. Each image encodes its capture time in 32 stripes, which are the bits of the monotonic
clock in units of 10 ms, least significant first.
"""

import sys
import time

import gi

gi.require_version("GstRtspServer", "1.0")
from gi.repository import GLib, Gst, GstRtsp, GstRtspServer  # noqa: E402

PIPELINE = (
    "appsrc name=sensor is-live=true do-timestamp=true format=time"
    " caps=video/x-raw,format=GRAY8,width=512,height=64,framerate=20/1,"
    "pixel-aspect-ratio={pixel_aspect_ratio}"
    " ! videoconvert ! video/x-raw,format=I420"
    " ! x264enc tune=zerolatency speed-preset=ultrafast key-int-max=10"
    " ! rtph264pay name=pay0 config-interval=-1"
)


def push_frame(source, _):
    time.sleep(1 / 20)
    timestamp = int(time.monotonic() * 100)
    row = b"".join(bytes([255 * (timestamp >> bit & 1)]) * 16 for bit in range(32))
    source.emit("push-buffer", Gst.Buffer.new_wrapped(row * 64))


def configure_media(_, media):
    media.get_element().get_by_name("sensor").connect("need-data", push_frame)


def create_factory(pixel_aspect_ratio):
    pipeline = PIPELINE.format(pixel_aspect_ratio=pixel_aspect_ratio)
    factory = GstRtspServer.RTSPMediaFactory(launch=f"( {pipeline} )")
    factory.connect("media-configure", configure_media)
    permissions = GstRtspServer.RTSPPermissions()
    for permission in ("media.factory.access", "media.factory.construct"):
        permissions.add_permission_for_role("viewer", permission, True)
    factory.set_permissions(permissions)
    return factory


def main(port, password):
    Gst.init(None)
    token = GstRtspServer.RTSPToken()
    token.set_string("media.factory.role", "viewer")
    auth = GstRtspServer.RTSPAuth()
    auth.set_supported_methods(GstRtsp.RTSPAuthMethod.DIGEST)
    auth.add_digest("admin", password, token)
    server = GstRtspServer.RTSPServer(address="127.0.0.1", service=port)
    server.set_auth(auth)
    server.get_mount_points().add_factory("/cab", create_factory("1/1"))
    server.get_mount_points().add_factory("/anamorphic", create_factory("2/1"))
    server.attach(None)
    GLib.MainLoop().run()


if __name__ == "__main__":
    main(*sys.argv[1:])
