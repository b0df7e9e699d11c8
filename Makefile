# Each target installs the tools it needs: Debian packages through apt-get, the rest into .tools/.

PREFIX  ?= /usr/local
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)

TOOLS      := $(CURDIR)/.tools
PYTHON_ENV ?= $(TOOLS)/python
NVCC       ?= $(TOOLS)/cuda/bin/nvcc

export NVCC
export PATH := $(PATH):$(TOOLS)/bin

.PHONY: build install demo test lint ptx gpu-bundle clean

build:
	CGO_ENABLED=0 go build -trimpath -ldflags '-X main.version=$(VERSION) $(GO_LDFLAGS)' -o bin/gpufs ./cmd/gpufs

install: build
	install -D bin/gpufs $(DESTDIR)$(PREFIX)/bin/gpufs

demo: build
	@scripts/need.sh debian fusermount3 setfattr
	@scripts/demo.sh

test:
	@scripts/test.sh $(PYTHON_ENV)

lint: $(NVCC)
	@scripts/need.sh debian shellcheck
	@scripts/need.sh golangci-lint $(TOOLS)/bin
	golangci-lint run
	go vet ./...
	shellcheck --external-sources .ci/run $(wildcard scripts/*.sh scripts/*/*.sh)
	scripts/ptx.sh --check
ifneq ($(wildcard python/),)
	@scripts/need.sh python $(PYTHON_ENV)
	cd python && $(PYTHON_ENV)/bin/ruff check . && $(PYTHON_ENV)/bin/ruff format --check .
	cd python && $(PYTHON_ENV)/bin/mypy --strict .
endif

ptx: $(NVCC)
	scripts/ptx.sh

$(TOOLS)/cuda/bin/nvcc:
	@scripts/need.sh nvcc $(TOOLS)/cuda

gpu-bundle: GO_LDFLAGS = -s -w
gpu-bundle: build
	@scripts/need.sh debian fusermount3 setfattr xz
	scripts/gpu-bundle.sh dist/gpu-bundle

clean:
	rm -rf bin dist
