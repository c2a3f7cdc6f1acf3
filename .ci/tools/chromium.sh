#!/usr/bin/env bash
# Installs Debian's Chromium and its WebDriver server, and links them under the folder $1.
set -euo pipefail
[[ -x $1/chromium/chromium && -x $1/chromium/chromedriver ]] && exit
if [[ ! -x /usr/bin/chromium || ! -x /usr/bin/chromedriver ]]; then
  apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  ((EUID == 0)) || apt=(sudo "${apt[@]}")
  "${apt[@]}" update
  "${apt[@]}" install --yes --no-install-recommends chromium chromium-driver fonts-liberation
fi
mkdir -p "$1/chromium"
ln -sf /usr/bin/chromium /usr/bin/chromedriver "$1/chromium"
