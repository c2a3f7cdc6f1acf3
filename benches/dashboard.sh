#!/bin/bash
# dashboard.sh SKILLGATE [RUNS]: times each page of the dashboard, and `runs`, with that many runs on this machine and
# as many more on the state branch.
set -euo pipefail
shopt -s inherit_errexit
skillgate=$(realpath "$1")
count=${2:-10000}
scratch=$(mktemp -d)
server=
trap '[[ -z $server ]] || kill "$server"; rm -rf "$scratch"' EXIT
clean=(env -i PATH=/usr/local/bin:/usr/bin:/bin HOME="$scratch")
millis() { echo $((($(date +%s%N) - $1) / 1000000)); }

mkdir -p "$scratch/repo" "$scratch/branch/runs"
cd "$scratch/repo"
for n in $(seq 0 19); do
  mkdir -p "skills/s$n"
  printf -- '---\nname: s%s\ndescription: A skill.\nengine: script\nschedule: "0 8 * * *"\n---\n~~~bash\necho hi\n~~~\n' \
    "$n" >"skills/s$n/SKILL.md"
done
"${clean[@]}" git init -q
"${clean[@]}" "$skillgate" run s0 >/dev/null 2>&1
real=$(basename .skillgate/runs/*)

# Copies of that run's files and summary, under other ids and skills.
record=$(<".skillgate/runs/$real/run.json")
audit=$(<".skillgate/runs/$real/audit.jsonl")
summary=$(cat .skillgate/state/runs/*.jsonl)
seq -f ".skillgate/runs/20200101T%09gZ-0" "$count" | xargs mkdir
for n in $(seq "$count"); do
  printf -v id '20200101T%09dZ' "$n"
  skill=\"s$((n % 20))\" day=2020-01-$((n % 20 + 10))
  echo "${record//\"s0\"/$skill}" >".skillgate/runs/$id-0/run.json"
  echo "$audit" >".skillgate/runs/$id-0/audit.jsonl"
  echo hi >".skillgate/runs/$id-0/output.md"
  line=${summary//\"s0\"/$skill}
  echo "${line//$real/$id-0}" >>".skillgate/state/runs/$day.jsonl"
  echo "${line//$real/$id-1}" >>"../branch/runs/$day.jsonl"
done
"${clean[@]}" git -C ../branch init -q -b skillgate-state
"${clean[@]}" git -C ../branch add -A
"${clean[@]}" git -C ../branch -c user.name=bench -c user.email= commit -qm State
"${clean[@]}" git remote add origin "$scratch/branch"

for options in --local "--local --status failed" ""; do
  began=$(date +%s%N)
  # shellcheck disable=SC2086
  "${clean[@]}" "$skillgate" runs $options >/dev/null 2>&1
  echo "runs $options: $(millis "$began") ms"
done

mkfifo ../said
began=$(date +%s%N)
"${clean[@]}" "$skillgate" dashboard --port 0 >../said &
server=$!
url=$(grep -om1 'http://[^ ]*' ../said)
echo "dashboard starts in $(millis "$began") ms"
fetch() { "${clean[@]}" curl -fsS -o /dev/null -w '%{time_total}\n' "$url$1" | awk '{ printf "%.1f\n", $1 * 1000 }'; }
for page in / /runs '/runs?skill=s7&status=ok&page=5' "/runs/$real" /runs/20200101T000000001Z-1 /scan; do
  first=$(fetch "$page")
  times=$(for _ in $(seq 9); do fetch "$page"; done | sort -n)
  echo "$page: first $first ms, median of 9 $(sed -n 5p <<<"$times") ms, slowest $(tail -n1 <<<"$times") ms"
done
