VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
LDFLAGS := -s -w -X main.version=$(VERSION)

GOLANGCI_VERSION := v2.15.0
GOLANGCI := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/sinkd/tools/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint

.PHONY: build test test-quick lint demo

build:
	CGO_ENABLED=0 go build -trimpath -ldflags '$(LDFLAGS)' -o bin/sinkd ./cmd/sinkd

# Two packages at a time, because most of them start servers. No cache, which does not see the binary that they build.
test:
	go test -race -count 1 -p 2 -timeout 30m ./...

# Only the tests that need no server. Go's cache skips the packages that did not change.
test-quick:
	go test -short ./...

# Starts a broker and ClickHouse, and streams orders through sinkd. DEMO_FLAGS=-apache uses Apache Kafka.
demo:
	go run ./test/demo $(DEMO_FLAGS)

lint: $(GOLANGCI)
	$(GOLANGCI) run ./...
	go vet ./...

$(GOLANGCI):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)

PREFIX ?= $(if $(shell test -w /usr/local/bin && echo yes),/usr/local,$(HOME)/.local)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

.PHONY: install dist

install: build
	install -d '$(DESTDIR)$(PREFIX)/bin'
	install -m 755 bin/sinkd '$(DESTDIR)$(PREFIX)/bin/sinkd'

dist:
	rm -rf dist
	set -e; for platform in $(PLATFORMS); do \
		os=$${platform%/*}; arch=$${platform#*/}; name=sinkd_$(VERSION)_$${os}_$${arch}; \
		CGO_ENABLED=0 GOOS=$$os GOARCH=$$arch go build -trimpath -ldflags '$(LDFLAGS)' -o dist/$$name/sinkd ./cmd/sinkd; \
		cp -R LICENSE README.md docs deploy dist/$$name/; \
		tar -C dist -czf dist/$$name.tar.gz $$name; \
		rm -r dist/$$name; \
	done
	cd dist && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) *.tar.gz > SHA256SUMS

.PHONY: bench

# BENCH passes flags, such as BENCH='-only orders -rounds 1'. Run it on a quiet machine.
bench: build
	go test ./pkg/sink/parquet -run '^$$' -bench SmallFiles
	go run ./test/bench $(BENCH)

.PHONY: simulate soak

SEEDS ?= 10000
SOAK ?= -duration 20m

simulate:
	go test -count 1 -timeout 2h -v -run 'TestSimulation$$' ./test/sim -seeds $(SEEDS)

soak:
	CI=true go test -count 1 -timeout 0 -v -run 'TestSoak$$' ./test/soak $(SOAK)
