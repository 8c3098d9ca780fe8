CARGO ?= cargo

.PHONY: test lint demo

# Everything that must pass before a change lands.
test: lint
	$(CARGO) test --locked --workspace

lint:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- --deny warnings

# A hub and two spokes on loopback, and a tour of them.
demo:
	$(CARGO) build --locked --bin kubeferry --example demo
	$(CARGO) run --locked --quiet --example demo
