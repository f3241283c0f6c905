VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
export CGO_ENABLED ?= 0

.PHONY: help run build test race lint bench profile chaos simulate cluster dist demo

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "  make %-9s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

run: ## Run a node on 127.0.0.1:6379; flags go in ARGS
	go build -ldflags '-X main.version=$(VERSION)' -o bin/ ./cmd/ringlimit
	exec bin/ringlimit $(ARGS)

build: ## Build the node and the gateway into bin/
	go build -ldflags '-X main.version=$(VERSION)' -o bin/ ./cmd/...

# With these flags the checks, the test programs, the image and the packages all share one compilation, which saves minutes.
test race chaos lint: export GOFLAGS += -pgo=off -trimpath

# Tests in bench/ run the built programs, which Go's test cache cannot see; and they need the processors to themselves.
test: ## Run the tests; those that need a missing program skip by name
	go test ./...
	cd bench && go test -count=1 -p 1 ./...

# The programs need no cgo, but the race detector does. The tests in bench/ start other processes, which it cannot see into.
# It makes sync.Pool drop items on purpose, so tests of allocation are left out.
race: ## Run the tests of the packages with goroutines under the race detector; needs a C compiler
	CGO_ENABLED=1 go test -race -skip Allocate $$(go list ./cmd/... ./node/... ./replication/... ./resp/... ./ring/gossip | grep -v /custody)

# The linter's cache holds whole paths. Shared by two checkouts, it reports the other's files without their exclusions.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/bin/lint-cache
lint: ## Check types and run golangci-lint, in both modules
	for module in . bench; do (cd $$module && go mod tidy -diff && go build ./... && go vet -tags chaos ./... && golangci-lint run) || exit 1; done
	go tool preprofile -i cmd/ringlimit/default.pgo -o /dev/null

bench: ## Compare with Redis, side by side; options go in ARGS
	cd bench && go run ./cmd/bench $(ARGS)

PROFILED = ^1 million keys|^1,000 keys|^no pipelining|mostly denied|cost 5|large limit$$|UUID|two limits in|^token bucket|calendar|caller.s limit|with an id|policies on|attributes|reserve|^INCR|THROTTLE|redis_rate|MULTI$$|3 nodes, one

profile: ## Record the profile that guides the compiler; do so after reshaping a hot path
	rm -rf bin/profiles && mkdir -p bin/profiles
	cd bench && go run ./cmd/bench speed shapes rules policies deployed commands collections cluster --rows '$(PROFILED)' \
		--servers '^ringlimit$$' --rounds 1 --warmup 2s --duration 4s --profiles ../bin/profiles $(ARGS)
	go tool pprof -proto bin/profiles/*.prof > cmd/ringlimit/default.pgo

chaos: ## Check every promise of the cluster under real faults; splits need root
	cd bench && go test -tags chaos -count=1 -v -timeout 20m ./e2e/chaos

simulate: ## Run 100,000 simulated fault schedules
	go test ./replication/custody -timeout 2h -schedules 100000 -nodes 100

cluster: ## Run three nodes in three zones on ports 7001 to 7003; options go in ARGS
	cd bench && go run ./cmd/cluster $(ARGS)

dist: ## Build archives for Linux and macOS, and .debs, into dist/; needs goreleaser
	goreleaser release --snapshot --clean --config deploy/goreleaser.yaml $(ARGS)

demo: ## Run a cluster, a gateway and traffic, and print the address of the status page
	cd bench && go run ./cmd/demo $(ARGS)
