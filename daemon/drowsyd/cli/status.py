"""drowsyd status"""

import json
from argparse import Namespace
from datetime import timedelta

from drowsyd.config.schema import Config
from drowsyd.service.control import send_request


def main(arguments: Namespace, config: Config) -> int:
    status = send_request(config, "status")
    if arguments.json:
        print(json.dumps(status))
    else:
        latency_ms, speed_kmh = status["latency_ms"], status["speed_kmh"]
        rows = {
            "State": f"{status['state']}, up {timedelta(seconds=round(status['uptime_s']))}",
            "Frames": "{rate_fps:g} fps; {frames} analysed, {dropped} dropped".format(**status)
            + ("; the board cannot keep up" if status["behind"] else ""),
            "Latency": "{median:g} ms median, {p99:g} ms at the 99th percentile".format(
                **latency_ms
            )
            if latency_ms
            else "-",
            "Camera": "; ".join(
                dict.fromkeys([status["camera"], *status["camera_notes"].values()])
            ),
            "Speaker": status["speaker"],
            "Model": "{model} on {provider}".format(**status),
            "Faults": "; ".join(
                f"{part}: {error_message}" for part, error_message in status["faults"].items()
            )
            or "none",
            "Speed": "unknown" if speed_kmh is None else f"{speed_kmh:g} km/h",
            "Fatigue": f"level {status.get('fatigue_level', 0)} of 3",
            "Links": "; ".join(
                f"{name}: {error_message or 'ok'}"
                for name, error_message in status["links"].items()
            ),
        }
        if reason := status["blind_reason"]:
            rows["State"] += f"; the eyes are not watched: {reason.replace('_', ' ')}"
        if status["trial"]:
            rows["Trial"] = "SILENT TRIAL: events are recorded, but nothing sounds"
        for title, text in rows.items():
            print(f"{title:8} {text}")
    return 1 if status["faults"] else 0
