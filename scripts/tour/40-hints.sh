# shellcheck shell=bash

say "Built-in kernels run on files where they are."
run 'truncate -s 256M v && gpufs run fill v 1.5 --dtype f32 && gpufs run scale v 2'
expect '*min=3 max=3 mean=3*' 'gpufs run stats v'

say "A um file is managed memory. Prefetching it spares a kernel the page faults."
run 'setfattr -n user.gpufs.backend -v um v'
run 'setfattr -n user.gpufs.prefetch -v cpu v && gpufs run scale v 1'
run 'setfattr -n user.gpufs.prefetch -v cpu v && setfattr -n user.gpufs.prefetch -v gpu v && gpufs run scale v 1'

say "It takes the driver's advice, and dead contents need never move."
run 'setfattr -n user.gpufs.advise -v cudaMemAdviseSetReadMostly v'
expect read-mostly 'getfattr --only-values -n user.gpufs.advise v'
run 'setfattr -n user.gpufs.discard -v all v'
expect '*min=0 max=0*' 'gpufs run stats v'

say "A bad value changes nothing, and leaves its reason."
run '! setfattr -n user.gpufs.prefetch -v moon v'
expect '*"moon"*' 'getfattr --only-values -n user.gpufs.error v'
