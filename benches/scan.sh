#!/usr/bin/env bash
# Times `security scan` on growing numbers of skills: the median of five, without a lock and with one.
# Usage: benches/scan.sh BINARY [SKILLS]. SKILLS is a folder of skills to repeat; the default is this repository's.
# COUNTS sets the numbers of skills, in rising order.
set -euo pipefail
binary=$(realpath "$1")
samples=("$(realpath "${2:-$(dirname "$0")/../skills}")"/*/)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/skills"

skillgate() { env -i "$binary" -C "$scratch" "$@"; }

median_ms() {
  local began report
  for _ in 1 2 3 4 5; do
    began=$(date +%s%N)
    report=$(skillgate security scan --json) || [[ $? == 1 ]]
    echo $((($(date +%s%N) - began) / 1000000))
    [[ $report == *"\"skills\":$made"[,\}]* ]] || { echo "the scan did not read $made skills" >&2 && exit 1; }
  done | sort -n | sed -n 3p
}

made=0
printf '%8s %8s %10s %14s\n' skills MB ms 'ms with lock'
for count in ${COUNTS:-250 500 1000 2000 4000}; do
  for ((; made < count; made++)); do
    cp -r --no-preserve=mode "${samples[made % ${#samples[@]}]}" "$scratch/skills/skill-$made"
  done
  rm -f "$scratch/skillgate.lock"
  plain=$(median_ms)
  skillgate lock >/dev/null 2>&1
  locked=$(median_ms)
  printf '%8d %8d %10d %14d\n' "$count" "$(($(find "$scratch/skills" -type f -exec cat {} + | wc -c) / 1000000))" "$plain" "$locked"
done
