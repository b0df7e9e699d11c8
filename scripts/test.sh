#!/usr/bin/env bash
# Runs every test. The argument is where the Python environment is, or is to be made.
set -euo pipefail
cd "$(dirname "$0")/.."
python_env=$1

# The race detector needs gcc. The programs after it are tried on a mount.
scripts/need.sh debian fusermount3 setfattr gcc git rsync sqlite3 fio
scripts/need.sh debian zsh fish groff # for the completions and the man page

if [[ ${CI-} == true || -x $python_env/bin/pytest ]] || command -v micromamba >/dev/null; then
	scripts/need.sh python "$python_env"
	export GPUFS_TEST_PYTHON=$python_env/bin/python
fi

# Packages take turns: some tests fill the GPU, and others make namespaces, which hold every mount.
go test -race -count=1 -p=1 -timeout=30m ./...

if [[ -z ${GPUFS_TEST_PYTHON-} ]]; then
	echo "Left out: pytest in python/, and the Go tests that run Python (safetensors, numpy)."
	echo "Install micromamba, and make test will fetch what they need."
else
	make build
	GPUFS_BIN=$PWD/bin/gpufs "$GPUFS_TEST_PYTHON" -m pytest
fi
