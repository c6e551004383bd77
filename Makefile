VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
LDFLAGS := -s -w -X main.version=$(VERSION)

GOLANGCI_VERSION := v2.15.0
GOLANGCI := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/sinkd/tools/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint

.PHONY: build test lint

build:
	CGO_ENABLED=0 go build -trimpath -ldflags '$(LDFLAGS)' -o bin/sinkd ./cmd/sinkd

# Two packages at a time, because most of them start servers.
test:
	go test -race -p 2 -timeout 30m ./...

lint: $(GOLANGCI)
	$(GOLANGCI) run ./...
	go vet ./...

$(GOLANGCI):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)
