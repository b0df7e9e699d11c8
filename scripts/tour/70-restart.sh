# shellcheck shell=bash disable=SC2154,SC2016 # demo.sh sets mount, and run expands the rest

say "The files outlive the daemon, whether it is upgraded or killed."
run "echo still here >note && gpufs restart $mount"
run 'kill -KILL "$(getfattr --only-values -n user.gpufs.pid .)" && sleep 1'
expect 'still here' 'cat note'
