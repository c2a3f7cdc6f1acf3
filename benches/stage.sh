#!/usr/bin/env bash
# Staging a repository and finding a one-file change, beside `cp -a` of the same files.
# Usage: benches/stage.sh BINARY [FILES] [ROUNDS]
set -euo pipefail

binary=$(realpath "${1:?usage: benches/stage.sh BINARY [FILES] [ROUNDS]}")
files=${2:-50000}
rounds=${3:-5}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$scratch"/{home,tmp,repo/skills/edit}
cd "$scratch/repo"

# With a key set, as in any agent's run, every byte is searched for it.
alone() {
  env -i PATH="$PATH" HOME="$scratch/home" TMPDIR="$scratch/tmp" ANTHROPIC_API_KEY=made-up-key-4f9c2e71b8d3 "$@"
}

median() {
  sort -n "$scratch/$1" | sed -n "$(((rounds + 1) / 2))p"
}

now() {
  echo $(($(date +%s%N) / 1000000))
}

# 25 files to a folder, all different, of 0.1 to 8 kB.
awk -v files="$files" 'BEGIN {
  srand(1)
  for (n = 0; n < files; n++) {
    folder = sprintf("src/%d/%d", n / 1000, n / 25)
    if (n % 25 == 0) system("mkdir -p " folder)
    file = folder "/" n ".txt"
    for (lines = 2 + rand() * 160; lines > 0; lines--) printf "let value_%d = compute(%d, \"some plain text\");\n", lines, n > file
    close(file)
  }
}'
cat > skills/edit/SKILL.md <<'SKILL'
---
name: edit
description: Changes one file.
engine: script
mode: write
---
```bash
echo changed >> src/0/0/0.txt
```
SKILL
alone git init -q
alone git add -A
alone git -c user.name=bench -c user.email=bench@example.invalid -c gc.auto=0 -c maintenance.auto=false commit -qm Files

for ((round = 0; round < rounds; round++)); do
  # Without .git, which the stage does not copy either.
  sync
  began=$(now)
  cp -a src "$scratch/tmp/copy"
  echo $(($(now) - began)) >> "$scratch/copy"
  rm -rf "$scratch/tmp/copy"

  sync
  rm -rf .skillgate
  began=$(now)
  alone "$binary" run edit --dry-run > /dev/null 2> "$scratch/log" || { cat "$scratch/log" >&2; exit 1; }
  echo $(($(now) - began)) >> "$scratch/run"
  # From the run's start to the moment when it reports the change, so the sandbox's life is counted too.
  grep -h '"event":"change"' .skillgate/runs/*/audit.jsonl | sed 's/.*"at_ms":\([0-9]*\).*/\1/' >> "$scratch/found"
done

echo "$files files, medians of $rounds"
echo "cp -a: $(median copy) ms"
echo "staging and finding the change: $(median found) ms"
echo "the whole run, with the stage's removal: $(median run) ms"
awk -v found="$(median found)" -v copy="$(median copy)" 'BEGIN {
  printf "ratio: %.2f (the goal is at most 1.2)\n", found / copy
  exit found > 1.2 * copy
}'
