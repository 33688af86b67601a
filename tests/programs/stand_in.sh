# Sourced by the tests of `exec`, to play a program's recorder with no compiler and no GPU.

say() { echo "$$ $*" >>"$BRANCHSTAT_REPORTS"; }

# The counters of COUNT_IF("a", ...) and COUNT_EVENT("b").
a=_ZN10branchstat8countersIJLy0ELy1ELy1ELy1ELy97EEEE
b=_ZN10branchstat8countersIJLy1ELy1ELy2ELy1ELy98EEEE
say probe $a
say probe $b

# total HITS VISITS: reports what `a` has counted since the process began.
total() {
  say launch
  say device Stand-in
  say count 1:0x10 "$1" "$2" $a
  say collected
}

next_run() {
  say collected
  say run
  local entry received=false
  while IFS= read -r -d '' entry && [ -n "$entry" ]; do
    export "$entry"
    received=true
  done <"$BRANCHSTAT_ORDERS"
  $received
}
