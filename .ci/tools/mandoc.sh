#!/usr/bin/env bash
# Unpacks Debian's mandoc under the folder $1.
set -euo pipefail
[[ -x $1/mandoc/usr/bin/mandoc ]] && exit
[[ -n $(apt-cache madison mandoc) ]] || apt-get -qq update
mkdir -p "$1/mandoc"
cd "$1/mandoc"
apt-get -qq download mandoc
dpkg-deb --extract ./*.deb .
