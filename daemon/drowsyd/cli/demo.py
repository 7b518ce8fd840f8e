"""drowsyd demo"""

import sys
from argparse import Namespace
from dataclasses import replace

from drowsyd.config.schema import CameraSettings, Config, DriverSettings
from drowsyd.media.video import DEMO_CLIP
from drowsyd.service.daemon import Daemon
from drowsyd.service.pipeline import Pipeline


def main(arguments: Namespace, config: Config) -> int:
    print(
        "This clip is synthetic: one public-domain portrait, animated. "
        "It shows blinks, which raise nothing, then a yawn, then a microsleep.",
        file=sys.stderr,
    )
    config = replace(config, camera=CameraSettings(str(DEMO_CLIP)), driver=DriverSettings())
    Daemon(
        lambda: Pipeline(config, sound_only=True, camera_label="demo"),
        arguments.json,
        has_socket=False,
    ).run()
    return 0
