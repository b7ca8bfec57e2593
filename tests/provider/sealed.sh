#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# sealed.sh SLUICE COMMAND...: run COMMAND with a new key file.
set -euo pipefail

SLUICE_KEY_FILE=$(mktemp)
export SLUICE_KEY_FILE
trap 'rm "$SLUICE_KEY_FILE"' EXIT
"$1" keygen test >"$SLUICE_KEY_FILE"
"${@:2}"
