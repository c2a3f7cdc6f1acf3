#!/usr/bin/env bash
# Unpacks Debian 12's bubblewrap 0.8.0, and the newest that apt offers, under the folder $1.
set -euo pipefail

unpack() {
  local folder=$1 package=$2
  [[ -x $folder/usr/bin/bwrap ]] && return
  mkdir -p "$folder"
  (cd "$folder" && apt-get -qq download "$package" && dpkg-deb --extract ./*.deb .)
}

[[ -x $1/bubblewrap/oldest/usr/bin/bwrap && -x $1/bubblewrap/newest/usr/bin/bwrap ]] && exit
apt-cache madison bubblewrap | grep ' 0\.8\.0-' >/dev/null || apt-get -qq update
oldest=$(apt-cache madison bubblewrap | awk '$3 ~ /^0\.8\.0-/ { version = $3 } END { print version }')
unpack "$1/bubblewrap/oldest" "bubblewrap=${oldest:?apt offers no bubblewrap 0.8.0: use Debian 12}"
unpack "$1/bubblewrap/newest" bubblewrap
