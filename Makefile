PREFIX  ?= /usr/local
COMMIT  := $(shell git log -1 --format=%cd.%h --date=format:%Y%m%d 2>/dev/null)
VERSION ?= 0.1.0$(if $(COMMIT),~git$(COMMIT))
SOURCES := go.mod go.sum $(shell find cmd internal perfdata record report unwind -type f ! -name '*_test.go')
GOFLAGS_BUILD := -trimpath -ldflags '-X github.com/gouprobe/gouprobe/internal/version.stamped=$(VERSION)'
# Installing packages and the benchmarks of uprobes take root. All else runs as the user.
SUDO    := $(if $(filter 0,$(shell id -u)),,sudo)
STAGE   := .cache/stage
RACY    := TinyRing|LateLibrariesAreTraced|AttachFollows|CtrlC|KeepLast|LiveLine|TestTop|TriggersWrite|ExecWhile
MORE_RACY := Late|Attach|Threads|ChangesToProbedCode|Duration|Overwritten|ReplacedFile
RACY_BUT_SLOW := PatchesReachLate|RepeatedAttachments|ShortThreads|Millions|RestoresLibc|IgnoresCtrlC|HasADuration|GivesNoDuration
CONCURRENT := ./perfdata/... ./record/... ./internal/console ./internal/host/osthread ./internal/view/... ./internal/binary/objfile

.PHONY: all demo deps prepare-tests test test-race test-stress test-kernels lint fuzz bench install uninstall dist clean

all: bin/gouprobe

bin/gouprobe: $(SOURCES)
	CGO_ENABLED=0 go build $(GOFLAGS_BUILD) -o $@ ./cmd/gouprobe
	ln -sf gouprobe bin/perf_to_profile

demo: bin/gouprobe
	mkdir -p .cache/demo
	$(CC) -g -O0 -o .cache/demo/app testdata/demo/app.c
	cd .cache/demo && ../../bin/gouprobe record -- ./app
	cd .cache/demo && ../../bin/gouprobe script | head -n 20
	cd .cache/demo && ../../bin/gouprobe script --tree | cat
	cd .cache/demo && ../../bin/gouprobe pprof && go tool pprof -top profile.pb.gz

# Installs the compilers and the judges that the tests and the benchmarks use.
deps:
	SUDO=$(SUDO) .ci/deps

# Fills Go's build cache and fetches the guests' kernels, in the order in which the tests need them.
# No test depends on it: .ci/run calls it to use a core that would be idle.
prepare-tests: all
	go tool -n pprof >/dev/null
	.ci/kernels --fetch
	go list -race -test -export $(CONCURRENT) >/dev/null
	CGO_ENABLED=0 go list -test -export ./internal/dev/e2e >/dev/null

# Tests skip what they lack the tools or the privileges for, and say so with -v.
# Those that could harm a kernel run only under QEMU, in test-kernels and test-stress.
test:
	go test -timeout 20m ./...

# The packages that start goroutines, less their bulkiest tests, and then the recorder itself on a few real programs.
# Some recorders run as nobody, and must be able to write their reports.
test-race:
	go test -race -skip 'MemoryIsBounded|ManyRuns|FlippedBytes|WrappedRing|LongRuns|CutFiles|TwoHundredThousand|MemoryDoesNotGrow|TooMuchInside|KeepsWhatAView' $(CONCURRENT)
	rm -rf .cache/race && mkdir -p -m 1777 .cache/race && go build -race -o .cache/race/gouprobe ./cmd/gouprobe
	GOUPROBE_TEST_BINARY=$(CURDIR)/.cache/race/gouprobe GORACE='halt_on_error=1 atexit_sleep_ms=0 log_path=$(CURDIR)/.cache/race/found' \
		go test -count=1 -run '$(RACY)' -skip '$(RACY_BUT_SLOW)' ./internal/dev/e2e; status=$$?; ! cat .cache/race/found.* 2>/dev/null && exit $$status

test-stress:
	$(MAKE) test-race RACY='$(MORE_RACY)' CONCURRENT=./cmd/...
	GOUPROBE_TEST_STRESS=1 go test -count=1 -timeout 0 -run 'TestPatchedRedis|TestFlowMatrix|TestFlowInEveryMode|TestEnginesAgree|TestValuesByLanguage|RandomSignatures$$|TestStackSwitches|TestEveryFunction' ./internal/dev/e2e
	GOUPROBE_TEST_STRESS=1 go test -count=1 -timeout 0 -run 'RandomSignaturesIn|RandomRustSignatures|TestLibraryCalls|TestArchiveGives' -skip '/uprobe|//uprobe' ./internal/dev/e2e
	GOUPROBE_TEST_STRESS=1 go test -count=1 -timeout 0 -run TestStretches ./internal/dev/e2e
	go test -race -count=1 -run 'TestStretches|TestSumsAndSkips' ./internal/dev/e2e
	GOUPROBE_TEST_STRESS=1 RUN='^TestGuestStress|^TestBusyServer' .ci/kernels backports 5.10
	RUN='^Test(Kernel|Guest)' .ci/kernels 5.10 backports 6.12 6.1
	GOUPROBE_TEST_STRESS=1 RUN=TestEveryFunctionOfTheSystemLibraries .ci/kernels 6.1

test-kernels:
	.ci/kernels

lint:
	test -z "$$(gofmt -l cmd internal perfdata record report testdata unwind | tee /dev/stderr)"
	go vet -tags man ./...
	PATH="$(CURDIR)/.cache/tools/bin:$$PATH" golangci-lint run ./...
	shellcheck .ci/*
	flake8 --max-line-length 140 testdata

# Go shrinks each input that finds new code. Unless that is limited, it takes nearly all of the time where inputs are large.
FUZZTIME ?= 2m
fuzz:
	@go list ./... | while read -r package; do \
		for target in $$(go test -list '^Fuzz' $$package | grep '^Fuzz'); do \
			echo "$$package $$target"; \
			go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 5x $$package || exit 1; \
		done; \
	done

# ONLY narrows the rows by a regular expression. LINKS=1 adds BPF links, which are for throw-away machines.
bench: bin/gouprobe
	go build -o .cache/bench/bench ./internal/dev/bench
	$(SUDO) .cache/bench/bench -only '$(ONLY)' $(if $(LINKS),-links)

# Builds the man pages, which takes Go; "sudo make install" after "make" then takes none.
.cache/man/gouprobe.1: $(SOURCES)
	mkdir -p $(@D)
	CGO_ENABLED=0 go run -tags man $(GOFLAGS_BUILD) ./cmd/gouprobe man $(@D)

all: .cache/man/gouprobe.1

ROOT = $(DESTDIR)$(PREFIX)
COMPLETIONS = bash:bash-completion/completions/gouprobe zsh:zsh/$(ZSH_DIR)/_gouprobe fish:fish/vendor_completions.d/gouprobe.fish
ZSH_DIR = $(if $(filter /usr,$(PREFIX)),vendor-completions,site-functions)

install: all
	install -D -m 755 bin/gouprobe "$(ROOT)/bin/gouprobe"
	ln -sf gouprobe "$(ROOT)/bin/perf_to_profile"
	install -D -m 644 -t "$(ROOT)/share/man/man1" .cache/man/*.1
	install -D -m 644 -t "$(ROOT)/share/doc/gouprobe" README.md
	install -D -m 644 -t "$(ROOT)/share/doc/gouprobe/docs" docs/*.md
	for pair in $(COMPLETIONS); do \
		bin/gouprobe completion $${pair%%:*} | install -D -m 644 /dev/stdin "$(ROOT)/share/$${pair#*:}" || exit 1; \
	done

uninstall:
	rm -rf "$(ROOT)/bin/gouprobe" "$(ROOT)/bin/perf_to_profile" "$(ROOT)/share/doc/gouprobe" "$(ROOT)"/share/man/man1/gouprobe*.1
	for pair in $(COMPLETIONS); do rm -f "$(ROOT)/share/$${pair#*:}"; done

dist: all
	rm -rf $(STAGE) && mkdir -p dist $(STAGE)/deb/DEBIAN
	$(MAKE) install DESTDIR=$(STAGE)/gouprobe-$(VERSION) PREFIX=
	tar -C $(STAGE) --owner=0 --group=0 --sort=name -czf dist/gouprobe-$(VERSION)-linux-amd64.tar.gz gouprobe-$(VERSION)
	$(MAKE) install DESTDIR=$(STAGE)/deb PREFIX=/usr
	gzip -9n $(STAGE)/deb/usr/share/man/man1/*.1
	chmod 755 $(STAGE)/deb $(STAGE)/deb/DEBIAN
	printf '%s\n' 'Package: gouprobe' 'Version: $(VERSION)' 'Architecture: amd64' 'Section: devel' 'Priority: optional' \
		'Maintainer: The gouprobe developers' \
		'Description: function tracer for unmodified programs' \
		' Traces calls and returns with patches or uprobes, with arguments, results and' \
		' stacks, into a perf.data file. Shows them as listings, trees, tables and profiles.' >$(STAGE)/deb/DEBIAN/control
	dpkg-deb --root-owner-group -Zgzip --build $(STAGE)/deb dist/gouprobe_$(VERSION)_amd64.deb

clean:
	rm -rf bin dist .cache
