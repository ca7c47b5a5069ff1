"""Which files look like credentials. A snapshot is exported, so doubt counts against a file."""

from __future__ import annotations

import os
import re

_NAMES = re.compile(
    r"""(?:^|/)(?:
        \.env(?:rc)? | \.env[._-](?!(?:example|sample|template|dist)$)[^/]* | [^/]+\.env
      | [._]netrc | \.pgpass | \.my\.cnf | \.pypirc | \.npmrc | \.git-credentials | \.htpasswd
      | \.s3cfg | \.boto | \.passwd-s3fs | \.vault-token | \.comet\.config | \.databrickscfg
      | rclone\.conf | clearml\.conf | kaggle\.json | kubeconfig | \.dvc/config\.local
      | id_(?:rsa|dsa|ecdsa|ed25519)(?:_sk)?
      | [^/]+\.(?:key|p12|pfx|ppk|jks|keystore|keytab|kdbx|tfstate|tfvars|secret|token)
      | (?:\.ssh|\.aws|\.azure|\.gnupg|\.kube|\.?secrets|\.config/gcloud)/.* | \.docker/config\.json
      | \.?(?:secrets?|credentials?|api_?keys?)\.py
      | (?:[^/]*[._-])?(?:secrets?|credentials?|passwords?|(?<!to_)token
                        |(?:api|access|wandb)[_-]?keys?)(?:\.(?:json|ya?ml|toml|ini|cfg|conf|txt|sh))?
      | client_secret[^/]*\.json | [^/]*(?:accesskeys|credentials)\.csv
    )\Z""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
).search

_CONTENTS = re.compile(
    rb"""-----BEGIN\ [A-Z ]*PRIVATE\ KEY[A-Z ]*-----
      | \b(?: AKIA[0-9A-Z]{16} | gh[opsu]_[0-9A-Za-z]{36} | github_pat_\w{60,} | hf_[A-Za-z]{34}
            | glpat-[\w-]{20,} | sk-(?:ant|proj)-[\w-]{40,} | xox[bp]-[0-9]+-[\w-]{20,} )\b""",
    re.VERBOSE,
).search

# What a program prints when it dumps its settings or its environment.
_SETTINGS = re.compile(
    rb"""(?:_KEY|SECRET|_TOKEN|PASSWORD|api_key)["']?\ ?[=:]\ ?["']?(?=[\w+/-]{0,99}\d)[\w+/-]{20}
      | ://[\w.%-]{0,64}:[^\s/@]{6,200}@""",
    re.VERBOSE,
).search
_OUTPUT_BYTES = 2**25  # more than the longest log

# Keys come in small files. Programs are not read: one that handles keys is not a key.
_KEY_BYTES = 2**14
_KEY_SUFFIXES = {"", ".asc", ".bak", ".cfg", ".conf", ".ini", ".json", ".pem", ".priv", ".txt"}


def looks_secret(root: str, name: str, size: int) -> bool:
    if _NAMES(name):
        return True
    if size > _KEY_BYTES or os.path.splitext(name)[1].lower() not in _KEY_SUFFIXES:
        return False
    with open(os.path.join(root, name), "rb") as file:
        return _CONTENTS(file.read(_KEY_BYTES)) is not None


def output_looks_secret(root: str, name: str) -> bool:
    """For a cell's log or artifact, where a key may be anywhere. Weights are read only in part."""
    if _NAMES(name):
        return True
    with open(os.path.join(root, name), "rb") as file:
        text = file.read(min(os.fstat(file.fileno()).st_size, _OUTPUT_BYTES))
    return bool(_CONTENTS(text) or _SETTINGS(text))
