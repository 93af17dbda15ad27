# make test-ports   the release files, on every port that can run here

test-ports: test-release

.PHONY: test-ports
