# shellcheck shell=bash disable=SC2154 # demo.sh sets output

say "A file is one contiguous buffer."
run 'echo kept >buf && truncate -s 100M buf'
expect '0x*' 'getfattr --only-values -n user.gpufs.address buf'
address=$output

say "Growing it maps a new chunk behind the old ones. The address stays, and nothing is copied."
run 'truncate -s +20M buf'
expect "$address" 'getfattr --only-values -n user.gpufs.address buf'
expect '* 20971520' 'getfattr --only-values -n user.gpufs.chunks buf'
expect kept 'head -c 4 buf'
expect zeros 'tail -c 20M buf | cmp -n 20M - /dev/zero && echo zeros'
