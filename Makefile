# Each target installs the tools it needs: Debian packages through apt-get, the rest into .tools/.

PREFIX  ?= /usr/local
DIST    ?= dist
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)

TOOLS      := $(CURDIR)/.tools
PYTHON_ENV ?= $(TOOLS)/python
NVCC       ?= $(TOOLS)/cuda/bin/nvcc

export NVCC
export PATH := $(PATH):$(TOOLS)/bin

.PHONY: build install uninstall package cross demo test soak lint ptx gpu-bundle clean

GO_BUILD = CGO_ENABLED=0 go build -trimpath -ldflags '-X main.version=$(VERSION) $(GO_LDFLAGS)'

build:
	$(GO_BUILD) -o bin/gpufs ./cmd/gpufs

install: build
	packaging/files.sh install '$(DESTDIR)' '$(PREFIX)' bin/gpufs

uninstall:
	packaging/files.sh uninstall '$(DESTDIR)' '$(PREFIX)'

package: GO_LDFLAGS = -s -w
package:
	$(GO_BUILD) -o '$(DIST)/gpufs' ./cmd/gpufs
	packaging/deb.sh '$(DIST)/gpufs' '$(VERSION)' '$(DIST)'

cross:
	GOARCH=arm64 $(GO_BUILD) -o '$(DIST)/gpufs-arm64' ./cmd/gpufs

demo: build
	@scripts/need.sh debian fusermount3 setfattr
	@scripts/demo.sh

test:
	@scripts/test.sh $(PYTHON_ENV)

# For this long on the host device, and as long again on the GPU that GPUFS_TEST_GPU names.
GPUFS_SOAK ?= 1h
soak:
	@scripts/need.sh debian fusermount3
	GPUFS_SOAK=$(GPUFS_SOAK) go test -v -count=1 -timeout=0 ./tests/soak

lint: $(NVCC)
	@scripts/need.sh debian shellcheck
	@scripts/need.sh golangci-lint $(TOOLS)/bin
	golangci-lint run
	go vet ./...
	shellcheck --external-sources .ci/run $(wildcard scripts/*.sh scripts/*/*.sh)
	shellcheck --external-sources packaging/*.sh packaging/mount.fuse.gpufs packaging/debian/post* tests/*/testdata/*.sh
	scripts/ptx.sh --check
	@scripts/need.sh python $(PYTHON_ENV)
	$(PYTHON_ENV)/bin/ruff check .
	$(PYTHON_ENV)/bin/ruff format --check .
	$(PYTHON_ENV)/bin/mypy --strict python scripts $(wildcard examples/*.py)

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
