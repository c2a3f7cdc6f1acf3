#!/usr/bin/env bash
# Unpacks, under the folder $1, documentation that the injection screen was not tuned on.
set -euo pipefail
[[ -d $1/documentation ]] && exit
work=$(mktemp -d "$1/documentation.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"
packages=(apache2-doc cmake-doc nodejs-doc python-sqlalchemy-doc sqlite3-doc)
apt-cache show "${packages[@]}" >/dev/null 2>&1 || apt-get update -qq
apt-get download -qq "${packages[@]}"
for package in ./*.deb; do
  dpkg-deb --extract "$package" unpacked
done
mv unpacked ../documentation
