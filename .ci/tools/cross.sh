#!/usr/bin/env bash
# Installs Rust with the standard libraries of macOS and Windows under the folder $1, for .ci/cross.
set -euo pipefail
[[ -x $1/cross/empty-archive ]] && exit
# With its dependencies, the library for Windows installs on Windows only.
micromamba create --quiet --yes --prefix "$1/cross" --channel conda-forge --no-deps \
  rust{,-std-x86_64-unknown-linux-gnu,-std-aarch64-apple-darwin,-std-x86_64-pc-windows-msvc}=1.96.0

# In place of `ar` or `lib.exe`: build scripts want the archive to exist.
cat >"$1/cross/empty-archive" <<'END'
#!/bin/sh
for word; do
  case $word in *.a) : >"${word#-out:}" ;; esac
done
END
chmod +x "$1/cross/empty-archive"
