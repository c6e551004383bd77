VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
LDFLAGS := -s -w -X main.version=$(VERSION)

# Every target compiles with these flags, as do the Dockerfile and test/harness/build.go, so that each dependency is compiled once.
# The tag leaves out the parts of gRPC that only Google's gRPC storage client needs; sinkd uses the HTTP one.
export CGO_ENABLED := 0
export GOFLAGS := $(shell go env GOFLAGS) -trimpath -tags=disable_grpc_modules

CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/sinkd

.PHONY: build test test-quick demo

build:
	go build -ldflags '$(LDFLAGS)' -o bin/sinkd ./cmd/sinkd

# How many packages run at once. Most of them start servers.
JOBS ?= 3

# The race detector would make these ten times as long. It sees the seeds of TestAFewSeeds.
SEED_SEARCHES := ^TestSimulation$$|^TestSeedsReplay$$|^TestCheckerFailsWithoutEachMechanism$$

# Tests build the binary, with and without the race detector; compiling for both first keeps that out of their time limits.
# The packages of test/ go first, led by the longest, so that the others compile while those wait for servers. -count 1 turns off
# Go's cache of results, which does not see the binary. vet is left to lint.
test:
	go build ./internal/...
	CGO_ENABLED=1 go build -race ./internal/...
	go test -vet off -count 1 -run '$(SEED_SEARCHES)' ./test/sim
	CGO_ENABLED=1 go test -race -vet off -count 1 -p $(JOBS) -timeout 45m -skip '$(SEED_SEARCHES)' ./test/e2e ./test/... ./...

# Only the packages' own tests that need no server. Packages that did not change are not run again.
test-quick:
	go test -short -vet off -p 4 -ldflags=-w ./cmd/... ./internal/... ./pkg/... ./test/specs

# Starts a broker and ClickHouse, and streams orders through sinkd. DEMO_FLAGS=-apache uses Apache Kafka.
demo:
	go run ./test/demo $(DEMO_FLAGS)

GOLANGCI_VERSION := v2.15.0
GOLANGCI := $(CACHE)/tools/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint
APIDIFF_VERSION := v0.0.0-20261014143641-f0251eb4aa3e
APIDIFF := $(CACHE)/tools/apidiff-$(APIDIFF_VERSION)/apidiff
RELEASE := $(shell cat test/harness/release.txt)
RELEASE_API := $(CACHE)/api-$(RELEASE)

.PHONY: lint apidiff

lint: $(GOLANGCI)
	$(GOLANGCI) run ./...
	go vet ./cmd/... ./internal/... ./pkg/...

# Fails if an export of pkg/ that the last release had is gone or changed. apidiff itself only prints.
apidiff: $(APIDIFF) $(RELEASE_API)
	@set -e; broken=; for api in $$(cd $(RELEASE_API) && find pkg -name api); do \
		package=$${api%/api}; \
		changes=$$($(APIDIFF) -incompatible $(RELEASE_API)/$$api ./$$package); \
		[ -z "$$changes" ] || { printf '%s breaks programs that use the last release:\n%s\n' $$package "$$changes"; broken=yes; }; \
	done; [ -z "$$broken" ]

# The release's source, with a file named api in each public package.
$(RELEASE_API): | $(APIDIFF)
	rm -rf $@.new && mkdir -p $@.new
	git archive --output $@.new/source.tar $(RELEASE)
	cd $@.new && tar xf source.tar && for package in $$(find pkg -name '*.go' | sed 's|/[^/]*$$||' | grep -v /internal | sort -u); do \
		$(APIDIFF) -w $$package/api ./$$package || exit; \
	done
	mv $@.new $@

$(GOLANGCI):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)

$(APIDIFF):
	GOBIN=$(@D) go install golang.org/x/exp/cmd/apidiff@$(APIDIFF_VERSION)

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
		GOOS=$$os GOARCH=$$arch go build -ldflags '$(LDFLAGS)' -o dist/$$name/sinkd ./cmd/sinkd; \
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

.PHONY: test-spark

# Reads Parquet folders and Iceberg tables with Spark 3.5, which it fetches.
test-spark:
	go test -count 1 -timeout 30m -run Spark ./pkg/sink/parquet ./internal/lake/iceberg -spark

.PHONY: test-iceberg-age

# Makes 2,000 small commits, and compares the table and the time of a commit with those at the start.
# AGE='-max-snapshots 1000' measures a longer history.
test-iceberg-age:
	go test -count 1 -timeout 30m -v -run DoesNotGrow ./internal/lake/iceberg -commits 2000 $(AGE)

.PHONY: simulate soak

SEEDS ?= 10000
SOAK ?= -duration 20m
SOAKS ?= Soak|ClusterSoak

simulate:
	go test -count 1 -timeout 2h -v -run 'TestSimulation$$' ./test/sim -seeds $(SEEDS)

# One soak after the other: on single servers, and on replicated shards. SOAKS=ClusterSoak runs just the second.
soak:
	CI=true go test -count 1 -timeout 0 -v -run '^Test($(SOAKS))$$' ./test/soak $(SOAK)

.PHONY: test-shaped-kills

# Kills a pipeline that splits, explodes and routes into ten tables, in each sink.
test-shaped-kills:
	CI=true go test -count 1 -timeout 30m -v -run EachShapedRow ./test/e2e -shaped-kills

.PHONY: clickhouse-matrix

# Each cell is a release, or a release and a topology. 26.7 is only to be had as an engine that cannot replicate.
CELLS ?= 26.7 $(foreach release,25.8 24.8,$(release) $(addprefix $(release)/,replicas replicated-database shards))

# The sink's conformance suite and the mirror's tests in each cell. The cells with no topology also run the tests of clusters.
clickhouse-matrix:
	@failed=; for cell in $(CELLS); do \
		echo "== $$cell"; \
		export CI=true SINKD_TEST_CLICKHOUSE=$${cell%/*} SINKD_TEST_TOPOLOGY=; only=.; \
		case $$cell in */*) SINKD_TEST_TOPOLOGY=$${cell#*/}; only='^TestConformance$$';; esac; \
		go test -count 1 -timeout 1h -run "$$only" ./pkg/sink/clickhouse || failed="$$failed $$cell"; \
		go test -count 1 -timeout 1h -skip RealDatabases ./test/cdc || failed="$$failed $$cell"; \
	done; \
	test -z "$$failed" || { echo "failed:$$failed"; exit 1; }

.PHONY: datasets

# Fetches three public data sets, and stores each with the configuration that sinkd init writes.
datasets:
	CI=true go test -count 1 -timeout 30m -v -run TestDataSet ./test/firstrun -datasets

.PHONY: test-kafka

EXPANSION_SEEDS ?= 20
DELIVERY_TESTS := TestKillsAndRebalances|TestGracefulHandOver|TestRemovedRecords|TestRewindIsHonoured|TestStartFrom|TestBadRecordsBecome

# Three brokers, MirrorMaker, the oldest Kafka that sinkd supports, and a longer search for inputs that pass memory_limit.
test-kafka:
	CI=true go test -count 1 -timeout 30m -v -run 'TestThreeBrokers|TestFailoverWithMirrorMaker' ./test/e2e -kafka-clusters
	CI=true SINKD_TEST_OLDEST_KAFKA=1 go test -count 1 -timeout 30m -p 1 ./internal/kafka/consumer
	CI=true SINKD_TEST_OLDEST_KAFKA=1 go test -count 1 -timeout 30m -run '$(DELIVERY_TESTS)' ./test/e2e
	CI=true go test -count 1 -timeout 1h -v -run TestAnyShapeAndRatio ./test/e2e -expansion-seeds $(EXPANSION_SEEDS)
