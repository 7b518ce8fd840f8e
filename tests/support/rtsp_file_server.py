"""Streams the H.264 video of an MP4 file at rtsp://127.0.0.1:PORT/clip, without decoding it.

Usage, with the system's Python: rtsp_file_server.py PORT MP4_PATH
"""

import sys

import gi

gi.require_versions({"Gst": "1.0", "GstRtspServer": "1.0"})
from gi.repository import GLib, Gst, GstRtspServer  # noqa: E402

port, mp4_path = sys.argv[1:]
Gst.init(None)
pipeline = f'( filesrc location="{mp4_path}" ! qtdemux ! rtph264pay name=pay0 config-interval=-1 )'
server = GstRtspServer.RTSPServer(address="127.0.0.1", service=port)
server.get_mount_points().add_factory("/clip", GstRtspServer.RTSPMediaFactory(launch=pipeline))
server.attach(None)
GLib.MainLoop().run()
