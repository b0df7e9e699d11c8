# shellcheck shell=bash

say "Space is claimed at once, so du and df tell the truth."
run 'truncate -s 512M big'
expect '512M*' 'du -h big'
expect '*gpufs*' 'df -h .'

say "What does not fit is refused, and the file stays as it was."
expect '*No space left on device' '! LC_ALL=C truncate -s 100G big'
expect '512M*' 'du -h big'

say "Small files share memory."
run 'seq 1000 | split -l 1 -a 3 - small.'
expect '*K*total' 'du -ch small.* | tail -n 1'
