#!/bin/bash
# due.sh SKILLGATE [SKILLS]: times `due` on that many scheduled skills, each with a full list of claims, on both stores.
set -euo pipefail
shopt -s inherit_errexit
skillgate=$(realpath "$1")
count=${2:-1000}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
clean() { env -i PATH=/usr/local/bin:/usr/bin:/bin HOME="$scratch" "$@"; }

state=$scratch/repo/.skillgate/state
mkdir -p "$state/slots"
cd "$scratch/repo"
claims=$(for day in $(seq -w 16); do
  printf '{"slot":"2026-02-%sT08:00:00Z","run":"r","expires":"2026-03-01T00:00:00Z","tries":1,"status":"ok"},' "$day"
done)
body=$(printf 'A line of instructions for the model.\n%.0s' $(seq 200))
seq -f 'skills/s%g' "$count" | xargs mkdir -p
for n in $(seq "$count"); do
  printf -- '---\nname: s%s\ndescription: A skill.\nschedule: "%s 8 * * MON-FRI"\n---\n%s\n' \
    "$n" $((n % 60)) "$body" >"skills/s$n/SKILL.md"
  printf '{"version":1,"skill":"s%s","claims":[%s]}\n' "$n" "${claims%,}" >"$state/slots/s$n.json"
done
clean git init -q
clean git init -q --bare ../origin.git
clean git remote add origin ../origin.git
clean git --git-dir=../origin.git --work-tree="$state" add -A
clean git --git-dir=../origin.git symbolic-ref HEAD refs/heads/skillgate-state
clean git --git-dir=../origin.git --work-tree="$state" -c user.name=bench -c user.email= commit -qm State
clean git --git-dir=../origin.git repack -adq

for store in folder branch; do
  in_actions=$([ $store = branch ] && echo true || echo false)
  median=$(for _ in $(seq 9); do
    began=$(date +%s%N)
    clean GITHUB_ACTIONS="$in_actions" "$skillgate" due --now 2026-03-02T09:00:00Z >../due.json 2>/dev/null
    echo $((($(date +%s%N) - began) / 1000000))
  done | sort -n | sed -n 5p)
  echo "$store: $(grep -o '"slot"' ../due.json | wc -l) owed of $count, median of 9: $median ms"
done
