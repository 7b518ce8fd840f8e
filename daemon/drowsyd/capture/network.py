"""Captures from an RTSP or HTTP camera through PyAV.

A receiver thread timestamps each packet on arrival, and `read` decodes the packets. The decoder
can therefore measure its lag, and no backlog builds up unnoticed in the socket buffer.
"""

import queue
import socket
import ssl
import threading
import time
import warnings
from contextlib import suppress
from urllib.parse import urlsplit

import av
import numpy as np

from drowsyd.capture.device import CameraDevice
from drowsyd.config.camera import CameraSettings
from drowsyd.config.camera_url import redact_url
from drowsyd.media.aspect_ratio import resample_to_square_pixels
from drowsyd.media.pyav_reader import OPEN_ARGUMENTS, convert_frame
from drowsyd.protocol.errors import SourceError

_CONTAINER_OPTIONS = {
    "rtsp_transport": "tcp",  # over UDP, each lost packet corrupts the image
    "allowed_media_types": "video",  # for privacy, never request the cab's audio
    "analyzeduration": "500000",  # microseconds; by default FFmpeg probes the stream for 5 s
    "http_proxy": "",  # a proxy from the environment must not receive the password
}
# Each protocol uses only some of these options.
warnings.filterwarnings("ignore", "The demuxer did not use these options", module=__name__)
_CONNECT_TIMEOUT_S, _READ_TIMEOUT_S = 5.0, 3.0
_TLS_PORTS = {"https": 443, "rtsps": 322}
_POLL_INTERVAL_S = 1.0
_MAX_PACKET_AGE_S = 1.0  # decoding an older packet would only delay the alarm
_DECODE_TIMEOUT_S = 15.0  # cameras send a key frame at least every 10 s
_TIMEOUT_MESSAGE = "the camera does not answer"
_ERROR_MESSAGES: dict[type, str] = {
    av.error.HTTPUnauthorizedError: "the camera refuses the user name or the password",
    av.error.HTTPNotFoundError: "the camera has no stream at this path",
    av.error.InvalidDataError: "what the camera sends is not video; check the path",
    av.error.ExitError: _TIMEOUT_MESSAGE,  # PyAV raises this, or a subclass, on a timeout
    TimeoutError: _TIMEOUT_MESSAGE,
}


def _describe_error(error: Exception) -> str:
    """Describe `error` without using str(error), which contains the URL and its password."""
    for error_type, message in _ERROR_MESSAGES.items():
        if isinstance(error, error_type):
            return message
    return getattr(error, "strerror", None) or type(error).__name__


def _verify_certificate(settings: CameraSettings) -> None:
    """Check the camera's certificate in a separate handshake, which sends no password.

    FFmpeg checks it again, but reports no cause, and before version 8 checks none for RTSP.
    """
    address = urlsplit(name := redact_url(settings.source))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if settings.ca_file:
            context.load_verify_locations(settings.ca_file)
        else:
            context.load_default_certs()
    except OSError as error:
        raise SourceError(f"camera.ca_file: {settings.ca_file}: {error}") from error
    try:
        endpoint = address.hostname, address.port or _TLS_PORTS[address.scheme]
        with socket.create_connection(endpoint, _CONNECT_TIMEOUT_S) as connection:
            context.wrap_socket(connection, server_hostname=address.hostname).close()
    except ssl.SSLCertVerificationError as error:
        raise SourceError(
            f"{name}: the camera's certificate is not trusted ({error.verify_message}); "
            "set camera.ca_file, or set camera.verify_certificate = false"
        ) from error
    except (OSError, ValueError) as error:  # an invalid host name raises ValueError
        raise SourceError(f"{name}: {_describe_error(error)}") from error


def _build_container_options(settings: CameraSettings) -> dict[str, str]:
    options = _CONTAINER_OPTIONS | {"tls_verify": str(int(settings.verify_certificate))}
    # The FFmpeg in PyAV's wheels does not know where this system keeps its CA certificates.
    ca_path = settings.ca_file or ssl.get_default_verify_paths().cafile
    return options | {"ca_file": ca_path} if ca_path else options


class NetworkCamera(CameraDevice):
    def __init__(self, settings: CameraSettings, colour: bool) -> None:
        self.name, self._colour = redact_url(settings.source), colour
        scheme, _, remainder = settings.source.partition(":")
        if settings.verify_certificate and scheme.lower() in _TLS_PORTS:
            _verify_certificate(settings)
        start_time = time.monotonic()
        try:
            self._container = av.open(
                f"{scheme.lower()}:{remainder}",
                container_options=_build_container_options(settings),
                timeout=(_CONNECT_TIMEOUT_S, _READ_TIMEOUT_S),
                **OPEN_ARGUMENTS,
            )
        except av.FFmpegError as error:
            # For RTSP, FFmpeg reports a timeout as invalid data.
            has_timed_out = time.monotonic() - start_time >= _CONNECT_TIMEOUT_S
            message = _TIMEOUT_MESSAGE if has_timed_out else _describe_error(error)
            raise SourceError(f"{self.name}: {message}") from None
        streams = self._container.streams.video
        if not streams or streams[0].codec_context is None:
            self._container.close()
            raise SourceError(f"{self.name}: the stream contains no video that can be decoded")
        self._codec = streams[0].codec_context
        # Items are (arrival time, packet). The final item is the reason why the stream ended.
        self._packets: queue.SimpleQueue[tuple[float, av.Packet] | str] = queue.SimpleQueue()
        self._needs_key_frame, self._last_image_time = True, time.monotonic()
        self._stop_event = threading.Event()
        self._receiver_thread = threading.Thread(
            target=self._receive_packets, name="camera-network", daemon=True
        )
        self._receiver_thread.start()

    def _receive_packets(self) -> None:
        end_reason = "the camera has ended its stream"
        try:
            for packet in self._container.demux(video=0):
                if self._stop_event.is_set() or not packet.size:
                    break
                self._packets.put((time.monotonic(), packet))
        except Exception as error:  # an uncaught exception would print the password
            end_reason = _describe_error(error)
        self._packets.put(end_reason)

    def read(self) -> np.ndarray | None:
        start_time = time.monotonic()
        while (current_time := time.monotonic()) - start_time < _POLL_INTERVAL_S:
            if current_time - self._last_image_time > _DECODE_TIMEOUT_S:
                raise SourceError(f"{self.name}: no frame decoded for {_DECODE_TIMEOUT_S:g} s")
            try:
                item = self._packets.get(timeout=_POLL_INTERVAL_S)
            except queue.Empty:
                break
            if isinstance(item, str):
                raise SourceError(f"{self.name}: {item}")
            if frames := self._decode_packet(*item):
                frame, self._last_image_time = frames[-1], time.monotonic()
                self.mode = f"{frame.width}x{frame.height}, {self._codec.name}"
                image = convert_frame(frame, self._colour)
                return resample_to_square_pixels(image, self._codec.sample_aspect_ratio)
        return None

    def _decode_packet(self, arrival_time: float, packet: av.Packet) -> list:
        """Skip packets older than _MAX_PACKET_AGE_S, and resume decoding at the next key frame."""
        if time.monotonic() - arrival_time > _MAX_PACKET_AGE_S:
            self._needs_key_frame = True
        elif packet.is_keyframe:
            self._needs_key_frame = False
        if not self._needs_key_frame:
            with suppress(av.FFmpegError):  # skip a corrupt packet
                return packet.decode()
        return []

    def close(self) -> None:
        self._stop_event.set()
        self._receiver_thread.join()  # it exits at the next packet, or after _READ_TIMEOUT_S
        self._container.close()
