#!/usr/bin/env bash
# Turns what git describe prints into a Debian version that sorts as the history does.
#
#   v1.2.0-rc1-3-gabc1234   1.2.0~rc1+3.gabc1234
#   abc1234                 0~57.abc1234, with no tag and 57 commits
set -euo pipefail
described=$1

if [[ $described =~ ^(v[0-9]|[0-9]+\.) ]]; then
	sed -E 's/^v//; s/-dirty$/+dirty/; s/-([0-9]+)-g/+\1.g/; s/-/~/' <<<"$described"
else
	echo "0~$(git rev-list --count HEAD 2>/dev/null || echo 0).$described"
fi | tr -c 'A-Za-z0-9.+~\n' .
