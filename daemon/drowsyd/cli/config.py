"""drowsyd config check"""

import json
from argparse import Namespace
from pathlib import Path

from drowsyd.config.loader import list_config_files
from drowsyd.config.schema import BUILT_IN_MODELS, Config
from drowsyd.config.secrets import redact_config
from drowsyd.outputs.sound.speech import SpeechCache
from drowsyd.outputs.sound.tones import load_sounds
from drowsyd.protocol.errors import ConfigError


def main(arguments: Namespace, config: Config) -> int:
    load_sounds(config)
    SpeechCache(config)
    certificate_keys = ("ca_file", "certificate_file", "key_file")
    configured_paths = (
        {} if config.model.path in BUILT_IN_MODELS else {"model.path": config.model.path}
    )
    configured_paths |= {f"mqtt.{key}": getattr(config.mqtt, key) for key in certificate_keys}
    configured_paths["camera.ca_file"] = config.camera.ca_file
    for key, path in configured_paths.items():
        if path and not Path(path).exists():
            raise ConfigError(f"{path}: {key} names no existing file or directory")
    config_paths = [str(path) for path in list_config_files(arguments.config)]
    if arguments.json:
        print(json.dumps({"files": config_paths, "config": redact_config(config)}))
    else:
        print(f"OK: {', '.join(config_paths) or 'no configuration file, so the defaults apply'}")
    return 0
