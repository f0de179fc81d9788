"""OpenTofu with no network: the AWS provider comes from a folder, and talks only to moto."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from servers.aws import aws_variables, tool

MODULE = Path(__file__).resolve().parents[2] / "deploy" / "terraform"

# Bucket tags are read from the host `{account}.{endpoint}`, which only a proxy can reach.
_PROVIDER = """
provider "aws" {{
  s3_use_path_style       = true
  skip_metadata_api_check = true
  http_proxy              = "{url}"
  https_proxy             = "{url}"
  no_proxy                = ""
}}
"""


class Tofu:
    def __init__(self, folder, moto_url):
        """`folder` has a root configuration, with no provider block."""
        self._program, self.folder = tool("tofu", "conda/bin"), folder
        self._variables = aws_variables(moto_url) | {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "CHECKPOINT_DISABLE": "1",
            "TF_CLI_CONFIG_FILE": str(folder / "tofurc"),
        }
        (folder / "provider.tf").write_text(_PROVIDER.format(url=moto_url))
        mirror = f'filesystem_mirror {{ path = "{folder / "mirror"}" }}'
        (folder / "tofurc").write_text(f"provider_installation {{\n{mirror}\n}}")
        self.check("get")
        # The mirror must have the provider under the address that OpenTofu gives it.
        place = folder / "mirror" / re.search(r"provider\[(.+?)]", self.check("providers"))[1]
        provider = next(tool("plugins", "provider").glob("*/hashicorp/aws"))
        shutil.copytree(provider, place, copy_function=os.symlink)
        self.check("init")

    def run(self, *arguments):
        return subprocess.run(
            [self._program, *arguments],
            cwd=self.folder,
            env=self._variables | {"TF_CLI_ARGS": "-no-color"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
        )

    def check(self, *arguments):
        done = self.run(*arguments)
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr
        return done.stdout
