# shellcheck shell=bash

say "Shell tools read and write device memory."
run 'echo hello >greeting'
expect hello 'cat greeting'
run 'seq 5000000 >numbers'
expect same 'seq 5000000 | cmp - numbers && echo same'

say "It is a whole filesystem, with directories, links, modes and attributes."
run 'mkdir -m 700 dir && mv greeting dir && ln -s dir/greeting link'
run 'setfattr -n user.colour -v green dir/greeting && cp -a dir copy'
expect green 'getfattr --only-values -n user.colour copy/greeting'
expect $'drwx------ copy\nlrwxrwxrwx link' "stat -c '%A %n' copy link"
