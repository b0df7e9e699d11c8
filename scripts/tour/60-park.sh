# shellcheck shell=bash

say "Parking a directory frees its GPU memory. The files still read and write."
run 'mkdir model && seq 5000000 >model/weights && setfattr -n user.gpufs.prefetch -v cpu model'
expect cpu 'getfattr --only-values -n user.gpufs.location model/weights'
expect '*weights*' 'gpufs status .'
expect 5000000 'tail -n 1 model/weights'

say "A kernel, an attach or a prefetch wakes it."
run 'gpufs run checksum model/weights'
expect gpu 'getfattr --only-values -n user.gpufs.location model/weights'
