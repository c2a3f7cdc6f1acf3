#!/usr/bin/env bash
# benches/action.sh BINARY: what the action's step adds to a run. Medians of 9.
set -euo pipefail

binary=$(realpath "${1:?give the path of a release build of skillgate}")
step=$(realpath "$(dirname "$0")/../scripts/action")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
bare=(env -i PATH=/usr/local/bin:/usr/bin:/bin "HOME=$scratch")
job=("${bare[@]}" GITHUB_ACTIONS=true GITHUB_REPOSITORY=octo/demo GITHUB_RUN_ID=1 GITHUB_EVENT_NAME=schedule
  "GITHUB_OUTPUT=$scratch/outputs" "GITHUB_STEP_SUMMARY=$scratch/summary" "SKILLGATE_INPUT_BINARY=$binary")

median_ms() {
  local start
  for _ in {1..9}; do
    start=${EPOCHREALTIME//[.,]/}
    "$@" >"$scratch/log" 2>&1 || { cat "$scratch/log" >&2 && return 1; }
    echo $(((${EPOCHREALTIME//[.,]/} - start) / 1000))
  done | sort -n | sed -n 5p
}

git init -q --bare "$scratch/origin.git"
git init -q -b main "$scratch/repo"
cd "$scratch/repo"
git remote add origin "$scratch/origin.git"
mkdir -p skills/hello
printf -- '---\nname: hello\ndescription: A benchmark.\nengine: script\n---\n~~~bash\necho hi\n~~~\n' >skills/hello/SKILL.md

alone=$(median_ms "${job[@]}" "$binary" run hello)
through=$(median_ms "${job[@]}" SKILLGATE_INPUT_SKILL=hello "$step")
echo "skillgate run: $alone ms; through the action: $through ms; added: $((through - alone)) ms"
