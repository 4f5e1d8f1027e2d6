"""Runs cloud-init's phone_home module alone: no boot stage, data source or file of this machine is used.

usage: phone_home.py CLOUD_CONFIG KEY_FOLDER
"""

import logging
import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch


def main(cloud_config: str, key_folder: str) -> None:
    logging.basicConfig(level=logging.WARNING)
    util = import_module("cloudinit.util")
    module = import_module("cloudinit.config.cc_phone_home")
    config = util.load_yaml(Path(cloud_config).read_text())
    # A call that fails here would fail on every try.
    config["phone_home"]["tries"] = 1
    schema = import_module("cloudinit.config.schema")
    schema.validate_cloudconfig_schema(config, schema.get_schema(), strict=True)

    cloud = SimpleNamespace(
        paths=None,
        get_instance_id=lambda: "i-0123",
        get_hostname=lambda fqdn=False: SimpleNamespace(hostname="web1.example.com" if fqdn else "web1"),
    )

    def host_key(path: str) -> str:
        return (Path(key_folder) / Path(path).name).read_text()

    with patch.object(util, "load_file", host_key), patch.object(util, "fetch_ssl_details", return_value={}):
        module.handle("phone_home", config, cloud, logging.getLogger(), [])


if __name__ == "__main__":
    main(*sys.argv[1:])
