# shellcheck shell=bash disable=SC2154 # demo.sh sets scratch and repository

say "gpufs cp copies in bulk."
run "seq 5000000 >$scratch/numbers && gpufs cp $scratch/numbers in && gpufs cp in twin"
expect '*same' "gpufs run compare in twin && cmp twin $scratch/numbers && echo same"

say "Another process maps a file as a device pointer, and writes to it there."
run "go build -C '$repository' -o $scratch/stamp ./examples/stamp"
expect 'attached *' "$scratch/stamp in 'from the device'"
expect 'from the device' 'head -c 15 in'
