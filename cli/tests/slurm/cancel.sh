#!/usr/bin/env bash
# cancel.sh BRANCHSTAT REPOSITORY, under cluster.sh and in an empty folder: cancels one task of
# four, submits again, and compares the results with those of one straight go.
#
# No step races another. The task to cancel is held in the queue, or stuck in a run.
set -eEuo pipefail
trap 'echo "failed at line $LINENO: $BASH_COMMAND"; find . -name "*.out" -exec tail -v {} +' ERR
exec >&2
branchstat=$1 repository=$2

awkward=$'a b "c" \'d\' $HOME `e` 100% %j\r\n#PBS -q none\n'
mkdir "$awkward"
cd "$awkward"

has_tasks() { [ "$(squeue --noheader --array | wc -l)" = "$1" ]; }
submit() { "$branchstat" submit --shards 4 --partition test --parsable "$@"; }
table() { "$branchstat" export "$1" "$2"; }

# complete FOLDER COMMAND...: the folder lacks runs until the command is submitted again.
complete() {
  await "the queue to empty" has_tasks 0
  "$branchstat" summary "$1" &>summary
  grep "runs are missing, in shard" summary
  submit "${@:2}"
  await "the second job" has_tasks 0
  "$branchstat" summary "$1" &>summary
  [[ $(<summary) != *missing* ]]
  for name in runs counts; do
    table straight $name >expected
    table "$1" $name | diff expected -
  done
  rm -r straight
}

echo "An experiment file, with a task cancelled in the queue"
cp "$repository"/kernels/quadratic.{toml,cu} .
run=(run quadratic.toml --runs 10 --device cpu --out)
"$branchstat" "${run[@]}" straight
job=$(submit --hold "${run[@]}" "$awkward")
scancel "${job}_2"
scontrol release "${job}_[0,1,3]"
await "the other tasks" has_tasks 0
[ "$(table "$awkward" runs | wc -l)" = $((1 + 30)) ]
test -s "$awkward/slurm-logs/${job}_3.out"
complete "$awkward" "${run[@]}" "$awkward"

echo "A program, with a task cancelled in the middle of a run"
bash "$repository/tests/programs/stand_in/build.sh" "$PWD/stand_in" >app.sh
cat >>app.sh <<'END'
printf %s "$2" | cmp - argument || exit
echo "$1" >>started
if [ "$1" = 10 ] && [ -e gate ]; then
  trap '' TERM
  echo "$SLURM_ARRAY_TASK_ID" >stuck
  exec sleep infinity
fi
total $((BRANCHSTAT_SEED32 % 100)) 100
END
printf %s "$awkward" >argument
program=(--runs 16 -- bash app.sh '{run}' "$awkward")
"$branchstat" exec --out straight "${program[@]}"
touch gate
job=$(submit exec --out 'back\slash' "${program[@]}")
await "a task to stick" test -s stuck
await "the other tasks" has_tasks 1
scancel "${job}_$(<stuck)"
await "the task to end" has_tasks 0
grep CANCELLED 'back\slash/slurm-logs/all.out'
stored=$(($(table 'back\slash' runs | wc -l) - 1))
rm gate started
complete 'back\slash' exec --out 'back\slash' "${program[@]}"
[ "$(wc -l <started)" = $((16 - stored)) ]
