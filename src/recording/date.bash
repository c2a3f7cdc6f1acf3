# shellcheck shell=bash
# Stands in for `date` in a replay. Its present is the recording's, SKILLGATE_REPLAY_LAG seconds ago.
date() {
  local given=("$@") rest=() when='' now days
  now=$(command date -u -d "$SKILLGATE_REPLAY_LAG seconds ago" +%FT%TZ)
  while (($#)); do
    case $1 in
      -d | --date) when=${2-}; shift ;;
      -ud) rest+=(-u); when=${2-}; shift ;;
      --date=*) when=${1#*=} ;;
      -d*) when=${1#-d} ;;
      *) rest+=("$1") ;;
    esac
    shift || break
  done
  # Beside a date, the name of a day counts for nothing.
  if [[ ${when,,} =~ ^(last |next |this )?(mon|tue|wed|thu|fri|sat|sun)[a-z]*$ ]]; then
    days=$((($(command date -d "$when" +%u) - $(command date -d "$now" +%u) + 7) % 7))
    case ${when,,} in last*) days=$((days - 7)) ;; next*) days=$((days ? days : 7)) ;; esac
    when="$days days" now=${now%T*}
  fi
  # An expression that has a time, or a date, of its own is refused beside ours.
  command date -d "$when $now" "${rest[@]}" 2>/dev/null ||
    command date -d "$when ${now%T*}" "${rest[@]}" 2>/dev/null ||
    command date "${given[@]}"
}
