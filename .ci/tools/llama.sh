#!/usr/bin/env bash
# Installs llama.cpp's server, and a small model for it, under the folder $1.
set -euo pipefail
home=$1/llama

[[ -x $home/env/bin/llama-server ]] ||
  micromamba create --quiet --yes --prefix "$home/env" --channel conda-forge 'llama.cpp=9222=cpu*'

if [[ ! -e $home/model.gguf ]]; then
  [[ -x $home/convert/bin/python ]] ||
    micromamba create --quiet --yes --prefix "$home/convert" --channel conda-forge python=3.12 pip
  "$home/convert/bin/python" -m pip install --quiet gguf==0.19.0 huggingface_hub==2.9.0
  HF_HOME=$home/hub HF_HUB_DISABLE_TELEMETRY=1 "$home/convert/bin/python" "$(dirname "$0")/to_gguf.py" "$home/model.part"
  mv "$home/model.part" "$home/model.gguf"
  rm -rf "$home/hub" "$home/convert"
fi
