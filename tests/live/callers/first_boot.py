"""Runs the cloud-init modules that user data for hostgate may use, in boot order, as on RHEL. No data source is asked.

They write to the system's own folders, so this is started only by `rhel-machine`.

usage: first_boot.py USER_DATA
"""

import logging
import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

MODULES = ["write_files", "ca_certs", "runcmd", "scripts_user", "phone_home"]
INSTANCE = Path("/var/lib/cloud/instance")


def main(user_data: str) -> None:
    logging.basicConfig(level=logging.WARNING)
    config = import_module("cloudinit.util").load_yaml(Path(user_data).read_text())
    schema = import_module("cloudinit.config.schema")
    schema.validate_cloudconfig_schema(config, schema.get_schema(), strict=True)

    cloud = SimpleNamespace(
        paths=None,
        distro=import_module("cloudinit.distros").fetch("rhel")("rhel", {}, None),
        get_ipath=lambda name: str(INSTANCE / name),
        get_ipath_cur=lambda: str(INSTANCE),
        get_instance_id=lambda: "i-0123",
        get_hostname=lambda fqdn=False: SimpleNamespace(hostname="web1.example.com" if fqdn else "web1"),
    )
    for name in MODULES:
        import_module(f"cloudinit.config.cc_{name}").handle(name, config, cloud, logging.getLogger(), [])


if __name__ == "__main__":
    main(*sys.argv[1:])
