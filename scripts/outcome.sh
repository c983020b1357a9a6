# Runs a command's steps, and ends it with what failed and what did not run.

failures=()
not_run=()

# step <name> <command>... carries on after a failure. A step says "not run: ..." of what it leaves
# out, and the skips of pytest and CTest are found in the same way. Call it outside any condition,
# where Bash would ignore a failure in the middle of a function.
step() {
  local began=$SECONDS output status
  output=$(mktemp)
  say "$1"
  set +e
  (set -e && "${@:2}") 2>&1 | tee -a "$output" ${step_log:+"$step_log"}
  status=${PIPESTATUS[0]}
  set -e
  mapfile -t -O "${#not_run[@]}" not_run < <(
    sed -nE 's/^(.*MESSAGE: )?not run: //p; s/^SKIPPED //p; s/^\s+[0-9]+ - (.*) \((Skipped|Disabled)\)$/CTest: \1/p' "$output"
  )
  rm "$output"
  ((status == 0)) || failures+=("$1")
  say "$1 took $((SECONDS - began)) s"
}

# side_by_side <function>... runs them at once, and shows the output of each when it has ended.
side_by_side() {
  local logs name status=0
  local -A jobs
  logs=$(mktemp -d)
  for name in "$@"; do
    $name >"$logs/$name" 2>&1 &
    jobs[$name]=$!
  done
  for name in "$@"; do
    wait "${jobs[$name]}" || status=1
    printf '%s:\n' "$name"
    cat "$logs/$name"
  done
  rm -r "$logs"
  return $status
}

# choose_parts "<all parts>" <part>... sets $parts, to all of them if none is named. What follows
# "=" in a part is its argument.
choose_parts() {
  local all part
  read -ra all <<<"$1"
  parts=("${@:2}")
  ((${#parts[@]})) || parts=("${all[@]}")
  for part in "${parts[@]}"; do
    [[ " $1 " == *" ${part%%=*} "* ]] || die "there is no part named $part. The parts are: $1"
  done
  for part in "${all[@]}"; do
    if [[ " ${parts[*]} " == *" $part "* ]]; then continue; fi
    if [[ " ${parts[*]} " == *" $part="* ]]; then part="the rest of $part"; fi
    not_run+=("$part, which was not asked for")
  done
}

finish() {
  if ((${#not_run[@]})); then
    say "Not run:"
    printf '      %s\n' "${not_run[@]}" | awk '!seen[$0]++' >&2
  fi
  ((${#failures[@]} == 0)) || die "failed:$(printf ' [%s]' "${failures[@]}")"
  if ((${#not_run[@]})); then
    say "What ran passed, in $SECONDS s. The checks listed above did not run."
  else
    say "All passed in $SECONDS s"
  fi
}
